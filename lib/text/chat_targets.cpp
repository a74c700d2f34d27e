#include "text/chat_targets.h"

#include <algorithm>
#include <map>
#include <optional>

#include "base/error.h"
#include "base/strings.h"
#include "base/units.h"
#include "text/unicode.h"

namespace stagecoach {
namespace {

constexpr size_t kNotFound = std::string_view::npos;
/// Around a turn's index, these mark the two ends of its content. They are letters, which no filter escapes.
constexpr std::string_view kMarkStart = "zq7mark";
constexpr char kMarkEnd = 'z';

std::string mark(size_t number) { return fmt::format("{}{}{}", kMarkStart, number, kMarkEnd); }

/// Three ways, from the surest: the template's own marks, where the turns around an answer lie, and what the template
/// writes of the chat up to it.
class TargetFinder {
 public:
  TargetFinder(const Chat& chat, const jinja::Rendering& whole, const TemplateCapabilities& capabilities,
               ChatWriter write, EdgeRule edges)
      : chat_(chat), whole_(whole), text_(whole.text), capabilities_(capabilities), write_(write), edges_(edges) {}

  std::vector<Range> find() {
    std::vector<size_t> answers;
    for (size_t index = 0; index < chat_.turns.size(); ++index) {
      if (is_assistant(chat_.turns[index])) answers.push_back(index);
    }
    const auto is_learnt = [&](size_t index) { return chat_.learnt[index]; };
    const std::vector<Range>& generated = whole_.generated;
    const bool marked =
        generated.size() == answers.size() || (!generated.empty() && std::ranges::all_of(answers, is_learnt));
    std::vector<Range> targets;
    const auto add = [&](Range range) {
      range.begin = std::max(range.begin, targets.empty() ? 0 : targets.back().end);
      if (range.begin < range.end) targets.push_back(range);
    };
    for (size_t place = 0; marked && place < generated.size(); ++place) {
      if (generated.size() != answers.size() || is_learnt(answers[place])) add(with_its_end(generated[place]));
    }
    if (marked) return targets;

    place_other_turns();
    for (const size_t index : answers) {
      if (!is_learnt(index)) continue;
      std::optional<Range> range = between_neighbours(index);
      if (!range) range = by_prefixes(index);
      if (!range) {
        throw InputError(
            "it cannot be told where turn {} lies in what the chat template writes. Put {{% generation %}} and "
            "{{% endgeneration %}} around the assistant's part of a copy, and give that to --chat-template.",
            index + 1);
      }
      if (text_.substr(range->begin).starts_with(capabilities_.unprompted_header)) {
        range->begin += capabilities_.unprompted_header.size();
      }
      add(*range);
    }
    return targets;
  }

 private:
  Range with_its_end(Range range) const {
    const std::string_view end = capabilities_.end_of_turn;
    const bool lacks_it = !strip_spaces(text_.substr(range.begin, range.size())).ends_with(strip_spaces(end));
    return {range.begin, range.end + (lacks_it && text_.substr(range.end).starts_with(end) ? end.size() : 0)};
  }

  const Value& content_of(const Value& turn) const {
    return capabilities_.wants_parts ? turn["content"].list().front()["text"] : turn["content"];
  }

  Value with_text(const Value& turn, const Value& text) const {
    return turn.with("content",
                     capabilities_.wants_parts ? Value(List{turn["content"].list()[0].with("text", text)}) : text);
  }

  std::optional<std::string> try_to_write(const Chat& chat, bool prompts) const {
    try {
      return write_(chat, prompts);
    } catch (const InputError&) {
      return std::nullopt;
    }
  }

  /// Writes the chat with marks in the others' turns, and keeps their places if they changed nothing else.
  void place_other_turns() {
    marked_ = chat_;
    for (size_t index = 0; index < chat_.turns.size(); ++index) {
      Value& turn = marked_.turns[index];
      std::string content = content_of(turn).string();
      const std::string_view inner = strip_spaces(content);
      if (is_assistant(turn) || inner.empty()) continue;
      // A template may look at how the content starts and ends, so one like <tool_response> keeps its ends.
      const bool tagged = inner.starts_with('<') && inner.ends_with('>') && inner.find('>') < inner.rfind('<');
      const auto start = static_cast<size_t>(inner.data() - content.data());
      const Range span = tagged ? Range{inner.find('>') + 1, inner.rfind('<')} : Range{0, inner.size()};
      content.insert(start + span.end, mark(2 * index + 1)).insert(start + span.begin, mark(2 * index));
      turn = with_text(turn, content);
    }
    const std::string written = try_to_write(marked_, false).value_or("");
    std::string plain;
    std::string_view rest = written;
    for (size_t at = 0; (at = find_text(rest, kMarkStart)) != kNotFound;) {
      plain += rest.substr(0, at);
      rest.remove_prefix(at + kMarkStart.size());
      const std::string_view digits = rest.substr(0, rest.find(kMarkEnd));
      places_[parse_count(digits).value_or(SIZE_MAX)] = plain.size();
      rest.remove_prefix(std::min(digits.size() + 1, rest.size()));
    }
    if (plain.append(rest) != text_) places_.clear();
  }

  /// What the template writes from the last mark of the turn before `index`, to prompt for an answer. Writing the chat
  /// up to each answer would take quadratic time, so turns share what follows their own last characters.
  std::optional<std::string> prompt_after(size_t index) {
    constexpr size_t kMostKinds = 16;
    const Value& before = marked_.turns[index - 1];
    const std::string_view content = content_of(before).string();
    const std::string last = mark(2 * index - 1);
    const std::string_view ending = content.substr(content.rfind(last) + last.size());
    const bool trimmed = !text_.substr(places_[2 * index - 1]).starts_with(ending);
    const TurnEdges edges = edges_(content_of(chat_.turns[index - 1]).string(),
                                   {std::string(strip_spaces(content.substr(0, content.find(kMarkStart)))),
                                    std::string(trimmed ? strip_end(ending, is_python_space) : ending)});
    const std::string& own = edges.ending;
    std::string kind = before["role"].string();
    if (prompts_.size() < kMostKinds || prompts_.contains(kind + edges.opening)) kind += edges.opening;
    auto [entry, fresh] = prompts_.try_emplace(kind);
    if (fresh) {
      const std::string prompt = try_to_write(marked_.first(index), true).value_or("");
      if (const size_t at = prompt.rfind(last + own); at != kNotFound) {
        entry->second = prompt.substr(at + last.size() + own.size());
      }
    }
    const std::optional<std::string>& shared = entry->second;
    return shared ? std::optional(own + *shared) : std::nullopt;
  }

  std::optional<Range> between_neighbours(size_t index) {
    const bool last = index + 1 == chat_.turns.size();
    if (index == 0 || !places_.contains(2 * index - 1) || !(last || places_.contains(2 * index + 2))) {
      return std::nullopt;
    }
    const size_t from = places_[2 * index - 1];
    const size_t to = last ? text_.size() : places_[2 * index + 2];
    const std::optional<std::string> prompt = prompt_after(index);
    if (!prompt || to < from) return std::nullopt;
    return closed(index, text_.substr(0, to), from + shared_start(*prompt, text_.substr(from, to - from)), last);
  }

  std::optional<Range> by_prefixes(size_t index) const {
    const auto before = try_to_write(chat_.first(index), false);
    const auto prompt = try_to_write(chat_.first(index), true);
    const auto through = try_to_write(chat_.first(index + 1), false);
    if (!before || !prompt || !through) return std::nullopt;
    const size_t start = shared_start(*prompt, text_);
    if (const size_t header = shared_start(*before, *prompt); start < header) {
      return index + 1 == chat_.turns.size() ? after_rewritten_turns(std::string_view(*prompt).substr(header))
                                             : std::nullopt;
    }
    const std::optional<Range> own = start <= through->size() ? closed(index, *through, start, true) : std::nullopt;
    if (own && text_.starts_with(through->substr(0, own->end))) return own;
    // The turn is written otherwise once it is not the last.
    return chat_.turns[index]["tool_calls"].truthy() ? std::nullopt : closed(index, text_, start, false);
  }

  /// The last turn, where the template writes an earlier one otherwise than in the prompt. That happens to an answer
  /// that another follows. A stand-in for the turn shows where its `header` is.
  std::optional<Range> after_rewritten_turns(std::string_view header) const {
    const size_t index = chat_.turns.size() - 1;
    Chat other = chat_.first(index);
    other.add("assistant", with_text(chat_.turns[index], mark(0))["content"]);
    const std::string written = try_to_write(other, false).value_or("");
    const std::string_view first_line = header.substr(0, header.find('\n', 1));
    const size_t marked = written.rfind(mark(0));
    const size_t at = marked == kNotFound || first_line.empty() ? kNotFound : written.rfind(first_line, marked);
    if (at == kNotFound || !text_.starts_with(std::string_view(written).substr(0, at + first_line.size()))) {
      return std::nullopt;
    }
    return closed(index, text_, at + shared_start(header, text_.substr(at)), true);
  }

  /// From `start` to the end of the first closing marker after the turn's own words. `ends` is whether `text` does.
  std::optional<Range> closed(size_t index, std::string_view text, size_t start, bool ends) const {
    const Value& turn = chat_.turns[index];
    size_t from = start;
    for (const Value* part : {&turn[capabilities_.reasoning_key], &content_of(turn)}) {
      const std::string_view words = part->is_string() ? strip_spaces(part->string()) : "";
      if (const size_t at = find_text(text, words, from); at != kNotFound) from = at + words.size();
    }
    const std::string_view after_call = turn["tool_calls"].truthy() ? capabilities_.end_of_call : std::string_view();
    for (const std::string_view end :
         {after_call, std::string_view(ends ? capabilities_.end_of_chat : capabilities_.end_of_turn)}) {
      const size_t at = end.empty() ? kNotFound : find_text(text, end, from);
      if (at != kNotFound) return Range{start, at + end.size()};
    }
    if (ends) return Range{start, std::max(from, strip_end(text, is_python_space).size())};
    return capabilities_.end_of_turn.empty() && from > start ? std::optional(Range{start, from}) : std::nullopt;
  }

  const Chat& chat_;
  const jinja::Rendering& whole_;
  std::string_view text_;
  const TemplateCapabilities& capabilities_;
  ChatWriter write_;
  EdgeRule edges_;
  Chat marked_;
  /// Where in the text turn i's content starts (2i) and ends (2i + 1).
  std::map<size_t, size_t> places_;
  std::map<std::string, std::optional<std::string>> prompts_;
};

}  // namespace

std::vector<Range> find_targets(const Chat& chat, const jinja::Rendering& whole,
                                const TemplateCapabilities& capabilities, ChatWriter write, EdgeRule edges) {
  return TargetFinder(chat, whole, capabilities, write, edges).find();
}

}  // namespace stagecoach
