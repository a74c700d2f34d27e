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
  bool special = false;      ///< a marker, which servers do not show
};

/// Finds added tokens: the leftmost first, and of those the longest.
class AddedTokenFinder {
 public:
  explicit AddedTokenFinder(std::vector<AddedToken> tokens);

  /// Calls `found` with each token and the offset of its end, and `between` with the text that is left, in order.
  void split(std::string_view text, FunctionRef<void(Token, size_t end)> found,
             FunctionRef<void(std::string_view)> between) const;

 private:
  const AddedToken* longest_prefix(std::string_view text) const;

  std::vector<AddedToken> tokens_;  ///< sorted by text
  std::array<bool, 256> starts_token_{};
};

}  // namespace stagecoach
