#pragma once

#include <string>
#include <vector>

// Only in a build with Arrow. A table's first row has the names, and an empty cell is a null. So many of its first
// columns have the type JSON.

namespace stagecoach::test {

std::string parquet_of(const std::vector<std::vector<std::string>>& table, size_t json_columns);
std::string arrow_stream_of(const std::vector<std::vector<std::string>>& table, size_t json_columns);

}  // namespace stagecoach::test
