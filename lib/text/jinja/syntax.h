#pragma once

#include "text/value.h"

namespace stagecoach::jinja {

/// Of expressions, blocks and macro calls, one inside another.
inline constexpr size_t kMostNesting = 256;

/// A part of a template. The comments give its `parts`.
struct Node {
  enum class Kind {
    kConstant,
    kName,
    kList,        ///< items
    kTuple,       ///< items
    kDict,        ///< key, value, key, value...
    kAttribute,   ///< object
    kItem,        ///< object, key
    kSlice,       ///< object, start, stop, step
    kCall,        ///< callee, arguments
    kFilter,      ///< value, arguments
    kTest,        ///< value, arguments
    kNot,         ///< operand
    kAnd,         ///< left, right
    kOr,          ///< left, right
    kOperator,    ///< left, right
    kChoice,      ///< condition, value, otherwise
    kCapture,     ///< a body, whose text is the value
    kSpread,      ///< an argument with *, whose items are arguments
    kBody,        ///< statements
    kPrint,       ///< value
    kIf,          ///< condition, body, condition, body...
    kFor,         ///< target, items, condition, body, body for no items
    kSet,         ///< target, value
    kMacro,       ///< the parameters' defaults, body
    kScope,       ///< body
    kGeneration,  ///< body
    kBreak,
    kContinue,
  };

  Kind kind = Kind::kConstant;
  size_t line = 0;
  std::vector<Node> parts{};
  /// Of a variable, attribute, filter, test, operator or macro.
  std::string name{};
  /// The names of the last arguments, empty for a dict after **; or of a macro's parameters.
  std::vector<std::string> keywords{};
  Value constant{};
  size_t height = 1;
};

/// A fault of syntax, or a construct that is not implemented, is an `InputError` that starts with its line.
Node parse(std::string_view source);

}  // namespace stagecoach::jinja
