#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/function_ref.h"
#include "base/numbers.h"

namespace stagecoach {

/// The pattern that the ByteLevel pre-tokenizer implies.
inline constexpr std::string_view kGpt2Pattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

/// BERT's words: each punctuation mark, and each run of anything else but white space.
inline constexpr std::string_view kBertPattern = R"([^\s!-/:-@\x5b-`{-~\p{P}]+|[!-/:-@\x5b-`{-~\p{P}])";

/// One pre-tokenizer: cuts a piece of text into a pattern's matches and the gaps between them.
struct SplitRule {
  std::string pattern;  ///< empty: no cuts
  bool literal = false;
  bool keep_matches = true;
  bool keep_gaps = true;
  bool add_prefix_space = false;
};

/// Cuts text into the words that no token reaches across. Each rule cuts the pieces of the one before.
class Splitter {
 public:
  /// A pattern that does not compile is an `InputError` that starts with `where`.
  Splitter(const std::vector<SplitRule>& rules, std::string_view where);
  ~Splitter();

  /// `text` must be valid UTF-8. No word is empty.
  void split(std::string_view text, FunctionRef<void(std::string_view)> word) const;

 private:
  struct Step;
  class Pass;

  std::vector<Step> steps_;
};

}  // namespace stagecoach
