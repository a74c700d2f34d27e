#pragma once

#include "base/function_ref.h"
#include "runtime/decoding/answer.h"
#include "text/value.h"

namespace stagecoach {

/// A record's field gives way to the answer's of the same name.
std::string name_beside_answer(std::string name, FunctionRef<bool(const std::string&)> is_field);

std::string_view finish_reason(const Answer& answer);
std::string confidence_of(const Answer& answer, const char* absent);

// A line of JSON with a record and its answer, in two parts.
std::string json_line_start(const Value& fields);
/// With `is_json`, the answer's text is written as it is.
std::string json_line_rest(const Answer& answer, bool is_json = false);

}  // namespace stagecoach
