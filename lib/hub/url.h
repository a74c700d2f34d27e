#pragma once

#include <string>
#include <string_view>

namespace stagecoach::hub {

/// Percent-encodes `text` as one segment of a path.
std::string escape_segment(std::string_view text);

/// "https://host:port" in lower case, without any user name and password, so it is safe to print.
/// Empty unless the scheme is http or https.
std::string origin_of(std::string_view url);

}  // namespace stagecoach::hub
