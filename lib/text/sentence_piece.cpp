// A tokenizer from SentencePiece's own file. The field numbers are those of its sentencepiece_model.proto.

#include <protozero/pbf_reader.hpp>

#include <cmath>
#include <set>
#include <unordered_map>

#include "base/error.h"
#include "base/json.h"
#include "text/tokenizer_settings.h"
#include "text/unicode.h"

namespace stagecoach {
namespace {

struct Piece {
  enum Type : int { kNormal = 1, kUnknown, kControl, kUserDefined, kUnused, kByte };
  std::string_view text;
  float score = 0;
  int type = kNormal;
};

struct PieceModel {
  enum Type : int { kUnigram = 1, kBpe };
  std::vector<Piece> pieces;
  int type = kUnigram;
  bool byte_fallback = false;
  bool ends_words_with_space = false;
  std::string_view character_map;
  bool adds_first_space = true;
  bool joins_spaces = true;
  bool escapes_spaces = true;
};

using protozero::pbf_reader;
using Wire = protozero::pbf_wire_type;

std::string_view take_bytes(pbf_reader& message) {
  const protozero::data_view bytes = message.get_view();
  return {bytes.data(), bytes.size()};
}

/// `take` is given each field, with a test of its number and wire type, and says whether it has read it.
template <typename Take>
void for_each_field(pbf_reader message, const Take& take) {
  while (message.next()) {
    const auto is = [&](std::uint32_t tag, Wire wire) { return message.tag() == tag && message.wire_type() == wire; };
    if (!take(message, is)) message.skip();
  }
}

Piece piece_in(const pbf_reader& message) {
  Piece piece;
  for_each_field(message, [&](pbf_reader& field, const auto& is) {
    if (is(1, Wire::length_delimited)) return piece.text = take_bytes(field), true;
    if (is(2, Wire::fixed32)) return piece.score = field.get_float(), true;
    return is(3, Wire::varint) && (piece.type = field.get_enum(), true);
  });
  return piece;
}

PieceModel piece_model_in(std::string_view bytes) {
  PieceModel model;
  const auto take_flag = [](pbf_reader& field, bool& flag) { return flag = field.get_uint64() != 0, true; };
  const auto of_trainer = [&](pbf_reader& field, const auto& is) {
    if (is(3, Wire::varint)) return model.type = field.get_enum(), true;
    if (is(24, Wire::varint)) return take_flag(field, model.ends_words_with_space);
    return is(35, Wire::varint) && take_flag(field, model.byte_fallback);
  };
  const auto of_normalizer = [&](pbf_reader& field, const auto& is) {
    if (is(2, Wire::length_delimited)) return model.character_map = take_bytes(field), true;
    if (is(3, Wire::varint)) return take_flag(field, model.adds_first_space);
    if (is(4, Wire::varint)) return take_flag(field, model.joins_spaces);
    return is(5, Wire::varint) && take_flag(field, model.escapes_spaces);
  };
  for_each_field({bytes.data(), bytes.size()}, [&](pbf_reader& field, const auto& is) {
    if (model.pieces.size() == kMostTokenizerIds) throw InputError("it has over {} pieces", kMostTokenizerIds - 1);
    if (is(1, Wire::length_delimited)) return model.pieces.push_back(piece_in(field.get_message())), true;
    if (is(2, Wire::length_delimited)) return for_each_field(field.get_message(), of_trainer), true;
    return is(3, Wire::length_delimited) && (for_each_field(field.get_message(), of_normalizer), true);
  });
  return model;
}

void require_implemented(const PieceModel& model) {
  constexpr size_t kLongestPiece = 512;
  if (std::ranges::count(model.pieces, Piece::kUnknown, &Piece::type) != 1) throw InputError("it has no unknown piece");
  std::set<std::string_view> texts;
  for (const Piece& piece : model.pieces) {
    if (piece.text.empty() || piece.text.size() > kLongestPiece || !is_utf8(piece.text) ||
        !std::isfinite(piece.score) || !texts.insert(piece.text).second) {
      throw InputError("one of its pieces is damaged");
    }
  }
  if (model.type != PieceModel::kBpe && (model.type != PieceModel::kUnigram || model.byte_fallback)) {
    throw InputError("only BPE, and Unigram without byte_fallback, are implemented");
  }
  if (model.ends_words_with_space || !model.escapes_spaces) throw InputError("its way with spaces is not implemented");
}

/// SentencePiece joins the two neighbours that make the piece with the best score.
StringList merges_of(const std::vector<Piece>& pieces) {
  std::unordered_map<std::string_view, size_t> ids;
  std::vector<const Piece*> ranked;
  for (const Piece& piece : pieces) {
    if (piece.type != Piece::kNormal && piece.type != Piece::kUserDefined) continue;
    ids.emplace(piece.text, ranked.size());
    ranked.push_back(&piece);
  }
  std::ranges::stable_sort(ranked, std::greater(), &Piece::score);
  StringList merges;
  for (const Piece* piece : ranked) {
    // Of pairs that tie it takes the leftmost, so in a run of one character the longer left side comes first.
    for (size_t cut = piece->text.size() - 1; cut > 0; --cut) {
      if (!ids.contains(piece->text.substr(0, cut)) || !ids.contains(piece->text.substr(cut))) continue;
      merges.push_back(piece->text.substr(0, cut));
      merges.push_back(piece->text.substr(cut));
    }
  }
  return merges;
}

TokenizerSpec spec_of(const PieceModel& model) {
  TokenizerSpec spec;
  spec.model.spelling = Spelling::kPlain;
  spec.model.unknown = std::ranges::find(model.pieces, Piece::kUnknown, &Piece::type)->text;
  for (const Piece& piece : model.pieces) {
    spec.model.ids.push_back(static_cast<Token>(spec.model.texts.size()));
    spec.model.texts.push_back(piece.text);
    if (model.type == PieceModel::kUnigram) spec.scores.push_back(piece.score);
  }
  if (model.type == PieceModel::kBpe) {
    spec.model.merges = merges_of(model.pieces);
    spec.model.byte_fallback = model.byte_fallback;
    spec.model.fuse_unknown = true;
  }
  using enum Normalization::Kind;
  if (!model.character_map.empty()) {
    spec.normalizations.push_back(
        {.kind = kCharacterMap, .map = std::make_shared<CharacterMap>(std::string(model.character_map))});
  }
  if (model.joins_spaces) {
    spec.normalizations.insert(spec.normalizations.end(), {{kStripEnd}, {kReplaceSpaces, "", " "}});
  }
  return spec;
}

/// Markers, and the pieces that are never cut, are found in the text before anything else.
void add_whole_pieces(const PieceModel& model, TokenizerSpec& spec) {
  std::set<Token> added;
  for (const AddedToken& token : spec.added_tokens) added.insert(token.id);
  for (Token id = 0; const Piece& piece : model.pieces) {
    const bool is_marker = piece.type == Piece::kControl || piece.type == Piece::kUnknown;
    if ((is_marker || piece.type == Piece::kUserDefined) && !added.contains(id)) {
      spec.added_tokens.push_back({.text = std::string(piece.text), .id = id, .special = is_marker});
    }
    ++id;
  }
}

}  // namespace

TokenizerSpec read_sentence_piece(const fs::path& path) {
  const std::string bytes = read_bytes(path, kMostJsonFileBytes);
  const auto refuse = [&](std::string_view cause) {
    throw InputError("{} cannot be read as a SentencePiece model: {}. Add the model's tokenizer.json.", path.string(),
                     cause);
  };
  PieceModel model;
  TokenizerSpec spec;
  try {
    model = piece_model_in(bytes);
    require_implemented(model);
    spec = spec_of(model);
  } catch (const protozero::exception&) {
    refuse("it is damaged, or of another kind, such as tiktoken's");
  } catch (const InputError& error) {
    refuse(error.what());
  }

  const TokenizerSettings settings(path);
  const std::string family = settings.family();
  // The other classes number the pieces otherwise.
  if (!family.empty() && family != "Llama" && family != "Gemma" && family != "PreTrained") settings.refuse_family();
  const bool prepends = model.adds_first_space && settings.flag("add_prefix_space").value_or(true);
  spec.metaspace = {!prepends                                 ? Metaspace::Prepend::kNever
                    : settings.flag("legacy").value_or(false) ? Metaspace::Prepend::kAlways
                                                              : Metaspace::Prepend::kFirst,
                    false};
  const bool is_gemma = family == "Gemma" || settings.model_type().starts_with("gemma");
  const std::map<std::string, Token> ids = settings.add_tokens(
      spec, {{"bos_token", is_gemma ? "<bos>" : "<s>"}, {"eos_token", is_gemma ? "<eos>" : "</s>"}});
  add_whole_pieces(model, spec);
  settings.set_template(spec, ids);
  return spec;
}

}  // namespace stagecoach
