#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace stagecoach::hub {

/// OWNER/NAME[@REVISION]. Every part is safe to use in a path.
struct ModelId {
  std::string owner;
  std::string name;
  /// A branch, a tag, a reference such as "refs/pr/3", or a commit.
  std::string revision = "main";

  static std::optional<ModelId> parse(std::string_view text);

  std::string repository() const { return owner + "/" + name; }
  /// As a user would write it.
  std::string text() const { return revision == "main" ? repository() : repository() + "@" + revision; }
};

/// Forty hexadecimal digits, in lower case.
bool is_commit(std::string_view text);

/// Letters, digits and `_`, with `-` and `.` singly between them: the hub's rule for owners and names.
bool is_identifier(std::string_view text);

}  // namespace stagecoach::hub
