#include "text/splitter.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>
#include <limits>
#include <new>

#include "base/error.h"
#include "text/unicode.h"

namespace stagecoach {
namespace {

template <typename T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

PCRE2_SPTR units_of(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

std::string explain(int code) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(code, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

/// Patterns are written for Oniguruma, whose `\s` is Unicode's White_Space. PCRE2's has U+180E too.
std::string spell_out_spaces(std::string_view pattern) {
  constexpr std::string_view kSpaces = R"(\t-\r\x{85}\p{Z})";
  std::string result;
  bool in_class = false;
  while (!pattern.empty()) {
    const std::string_view item = pattern.substr(0, pattern[0] == '\\' ? 2 : 1);
    pattern.remove_prefix(item.size());
    if (item == "[" || item == "]") in_class = item == "[";
    if (item == R"(\s)") {
      result += in_class ? std::string(kSpaces) : fmt::format("[{}]", kSpaces);
    } else if (item == R"(\S)" && !in_class) {
      result += fmt::format("[^{}]", kSpaces);
    } else {
      result += item;
    }
  }
  return result;
}

Owned<pcre2_code> compile(const SplitRule& rule, std::string_view where) {
  if (rule.pattern.empty()) return {nullptr, pcre2_code_free};
  const std::string pattern = rule.literal ? rule.pattern : spell_out_spaces(rule.pattern);
  const std::uint32_t options = PCRE2_UTF | (rule.literal ? PCRE2_LITERAL : PCRE2_UCP | PCRE2_MULTILINE);
  int error = 0;
  PCRE2_SIZE offset = 0;
  Owned<pcre2_code> code(pcre2_compile(units_of(pattern), pattern.size(), options, &error, &offset, nullptr),
                         pcre2_code_free);
  if (!code) throw InputError("{}: cannot use the split pattern {:.200}: {}.", where, rule.pattern, explain(error));
  pcre2_jit_compile(code.get(), PCRE2_JIT_COMPLETE);  // where this fails, PCRE2 interprets the pattern
  return code;
}

}  // namespace

struct Splitter::Step {
  SplitRule rule;
  Owned<pcre2_code> code;
};

/// The state of one call of `split`.
class Splitter::Pass {
 public:
  Pass(const std::vector<Step>& steps, FunctionRef<void(std::string_view)> word) : steps_(steps), word_(word) {
    if (!match_ || !context_) throw std::bad_alloc();
    // The default limit is reached by a run of a few million spaces.
    pcre2_set_match_limit(context_.get(), std::numeric_limits<std::uint32_t>::max());
  }

  void run(size_t index, std::string_view text) {
    if (text.empty()) return;
    if (index == steps_.size()) return word_(text);
    const Step& step = steps_[index];
    if (step.rule.add_prefix_space && text[0] != ' ') return run(index, ' ' + std::string(text));
    size_t done = 0;
    for (size_t from = 0; step.code && from < text.size();) {
      const int status = pcre2_match(step.code.get(), units_of(text), text.size(), from, PCRE2_NO_UTF_CHECK,
                                     match_.get(), context_.get());
      if (status == PCRE2_ERROR_NOMATCH) break;
      if (status < 0) throw InputError("the tokenizer's split pattern failed on this text: {}.", explain(status));
      const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(match_.get());
      const Range match{bounds[0], bounds[1]};
      if (step.rule.keep_gaps) run(index + 1, text.substr(done, match.begin - done));
      if (step.rule.keep_matches) run(index + 1, text.substr(match.begin, match.size()));
      done = match.end;
      from = match.size() > 0 ? done : done + first_character(text.substr(done)).bytes;
    }
    if (step.rule.keep_gaps) run(index + 1, text.substr(done));
  }

 private:
  const std::vector<Step>& steps_;
  FunctionRef<void(std::string_view)> word_;
  Owned<pcre2_match_data> match_{pcre2_match_data_create(1, nullptr), pcre2_match_data_free};
  Owned<pcre2_match_context> context_{pcre2_match_context_create(nullptr), pcre2_match_context_free};
};

Splitter::Splitter(const std::vector<SplitRule>& rules, std::string_view where) {
  for (const SplitRule& rule : rules) steps_.push_back({rule, compile(rule, where)});
}

Splitter::~Splitter() = default;

void Splitter::split(std::string_view text, FunctionRef<void(std::string_view)> word) const {
  Pass(steps_, word).run(0, text);
}

}  // namespace stagecoach
