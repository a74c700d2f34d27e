#include "formats/gguf/added_tokens.h"

#include <algorithm>
#include <array>

#include "model/architectures/unused_keys.h"

namespace stagecoach {
namespace {

constexpr std::array<std::string_view, 3> kUnstrippedByPhi3{"<unk>", "<s>", "<|endoftext|>"};

bool strips_like_phi3(std::span<const AddedToken> tokens) {
  const auto has = [&](std::string_view text) { return std::ranges::count(tokens, text, &AddedToken::text) > 0; };
  // llama.cpp fails on such a name without these four.
  const bool possible = has("</s>") && std::ranges::all_of(kUnstrippedByPhi3, has);
  return possible && 2 * std::ranges::count(tokens, true, &AddedToken::rstrip) > std::ssize(tokens);
}

/// The ids of the added tokens in `text`, and the runs between them.
std::vector<std::string> parts_of(std::string_view text, std::vector<AddedToken> tokens) {
  std::vector<std::string> parts;
  AddedTokenFinder(std::move(tokens))
      .split(
          text, [&](Token id, size_t) { parts.push_back(fmt::format("#{}", id)); },
          [&](std::string_view run) { parts.emplace_back(run); });
  return parts;
}

}  // namespace

bool check_added_tokens(const TokenizerSpec& spec, std::string_view chat, GgufDraft& draft) {
  const bool like_phi3 = strips_like_phi3(spec.added_tokens);
  const bool prepends =
      std::ranges::count(spec.normalizations, Normalization::Kind::kPrepend, &Normalization::kind) > 0;
  std::vector<AddedToken> own;
  std::vector<AddedToken> served;
  std::vector<std::string> differing;
  std::vector<std::string> in_chat;
  for (const AddedToken& token : spec.added_tokens) {
    const bool strips = like_phi3 && std::ranges::count(kUnstrippedByPhi3, token.text) == 0;
    served.push_back({.text = token.text, .id = token.id, .rstrip = strips});
    own.push_back(token);
    // The normalizer puts its space before the token's text too.
    const bool spaced = prepends && token.normalized;
    if (spaced) own.back().text.insert(0, " ");
    if (!spaced && !token.lstrip && !token.single_word && token.rstrip == strips) continue;
    differing.push_back(token.text);
    if (chat.find(token.text) != std::string_view::npos) in_chat.push_back(token.text);
  }
  constexpr std::string_view kHabit = R"(llama.cpp ignores "lstrip", "rstrip", "single_word" and "normalized")";
  if (parts_of(chat, own) != parts_of(chat, served)) {
    refuse_gguf("added tokens " + quote_some(in_chat), fmt::format("{}, so every chat would get other ids", kHabit),
                "Turn those off in tokenizer.json and train again, or use --format hf.");
  }
  if (!differing.empty()) {
    draft.warnings.push_back(fmt::format("{}, so a text may get other ids around {}.", kHabit, quote_some(differing)));
  }
  return like_phi3;
}

}  // namespace stagecoach
