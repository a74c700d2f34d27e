#include "text/whole_text.h"

#include <algorithm>

#include "base/error.h"
#include "base/units.h"
#include "text/normalization.h"

namespace stagecoach {
namespace {

/// What `tokenizers` keeps of two texts under "longest_first". The shorter stays whole if it takes at most half.
std::pair<size_t, size_t> kept_lengths(size_t first, size_t second, size_t room) {
  if (first + second <= room) return {first, second};
  const size_t shorter = std::min({first, second, room / 2});
  return first > second ? std::pair(room - shorter, shorter) : std::pair(shorter, room - shorter);
}

}  // namespace

WholeTextEncoder::WholeTextEncoder(const fs::path& model_folder, size_t vocab_size, TextRules rules, size_t longest)
    : tokenizer_(Tokenizer::load(model_folder, vocab_size)), rules_(std::move(rules)), longest_(longest) {}

std::vector<Token> WholeTextEncoder::ids_of(std::string_view text) const {
  return tokenizer_.encode(rules_.lowercases ? normalized(text, {{Normalization::Kind::kLowercase}}, false) : text);
}

WholeText WholeTextEncoder::fill(const std::vector<TextTemplate::Part>& parts, std::vector<Token> first,
                                 std::vector<Token> second) const {
  using Kind = TextTemplate::Part::Kind;
  const auto added = static_cast<size_t>(std::ranges::count(parts, Kind::kToken, &TextTemplate::Part::kind));
  if (added >= longest_) {
    throw InputError("--seq-len {} leaves no room beside the tokenizer's {}.", longest_,
                     plural(added, "special token"));
  }
  WholeText whole{.ids = {}, .cut = first.size() + second.size() + added > longest_};
  const auto [first_kept, second_kept] = kept_lengths(first.size(), second.size(), longest_ - added);
  for (const TextTemplate::Part& part : parts) {
    const auto kept = [&](std::span<const Token> ids, size_t count) {
      return rules_.cuts_start ? ids.last(count) : ids.first(count);
    };
    const std::span<const Token> ids = part.kind == Kind::kToken       ? std::span(&part.id, 1)
                                       : part.kind == Kind::kFirstText ? kept(first, first_kept)
                                                                       : kept(second, second_kept);
    for (const Token id : ids) whole.ids.push_back(part.type > 0 && rules_.has_token_types ? id | kSecondType : id);
  }
  while (whole.ids.size() > 1 && whole.ids.back() == rules_.skipped_end) whole.ids.pop_back();
  if (whole.ids.empty()) throw InputError("the text is empty. Fill it, or remove the record.");
  return whole;
}

WholeText WholeTextEncoder::encode(std::string_view text, const std::string& prompt) const {
  const std::vector<TextTemplate::Part>& parts = tokenizer_.text_template().single;
  WholeText whole = fill(parts, ids_of(prompt + std::string(text)), {});
  if (prompt.empty() || rules_.pools_prompt) return whole;
  const std::vector<Token> alone = fill(parts, ids_of(prompt), {}).ids;
  whole.unpooled = std::min(alone.size() - (tokenizer_.is_added(alone.back()) ? 1 : 0), whole.ids.size() - 1);
  return whole;
}

WholeText WholeTextEncoder::encode_texts(const std::vector<std::string>& texts) const {
  if (texts.size() == 1) return encode(texts[0]);
  return fill(tokenizer_.text_template().pair, ids_of(texts[0]), ids_of(texts[1]));
}

}  // namespace stagecoach
