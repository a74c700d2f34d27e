#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "base/function_ref.h"
#include "base/numbers.h"

namespace stagecoach {

/// A token that is found in the text before any splitting or merging.
struct AddedToken {
  std::string text;
  Token id = 0;
  bool lstrip = false;       ///< takes the white space before it
  bool rstrip = false;       ///< and after it
  bool single_word = false;  ///< not where it touches a word
  bool normalized = false;   ///< looked for after normalization, rather than before
};

/// Finds added tokens: the leftmost first, and of those the longest.
class AddedTokenFinder {
 public:
  explicit AddedTokenFinder(std::vector<AddedToken> tokens);

  /// Appends the tokens found to `ids`, and calls `between`, in order, with the text that is left.
  void split(std::string_view text, std::vector<Token>& ids, FunctionRef<void(std::string_view)> between) const;

 private:
  const AddedToken* longest_prefix(std::string_view text) const;

  std::vector<AddedToken> tokens_;  ///< sorted by text
  std::array<bool, 256> starts_token_{};
};

}  // namespace stagecoach
