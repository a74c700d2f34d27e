#pragma once

#include <cstddef>
#include <cstdint>

namespace stagecoach {

using std::size_t;
using Token = std::int32_t;
/// Set in the ids of a pair's second text, for a model that has token types.
inline constexpr Token kSecondType = 1 << 30;

inline constexpr size_t kKiB = 1024;
inline constexpr size_t kMiB = kKiB * kKiB;
inline constexpr size_t kGiB = kKiB * kMiB;

constexpr size_t ceil_div(size_t value, size_t divisor) { return (value + divisor - 1) / divisor; }
constexpr size_t round_up(size_t value, size_t multiple) { return ceil_div(value, multiple) * multiple; }

/// a / b as a real number, and 0 where b is 0.
template <typename A, typename B>
constexpr double ratio(A a, B b) {
  return b == B{} ? 0.0 : static_cast<double>(a) / static_cast<double>(b);
}

/// The half-open interval [begin, end).
struct Range {
  size_t begin = 0;
  size_t end = 0;

  constexpr size_t size() const { return end - begin; }
  constexpr bool contains(size_t index) const { return begin <= index && index < end; }
  bool operator==(const Range&) const = default;
};

/// What both hold, which may be nothing.
constexpr Range common_part(Range a, Range b) {
  const size_t begin = a.begin > b.begin ? a.begin : b.begin;
  const size_t end = a.end < b.end ? a.end : b.end;
  return {begin, end > begin ? end : begin};
}

/// `length` indices from `begin`, or as many as there are before `limit`.
constexpr Range run_from(size_t begin, size_t length, size_t limit) {
  return {begin, begin + length < limit ? begin + length : limit};
}

/// Part `index` of [0, count) cut into `parts` runs whose sizes differ by at most one, the larger first.
constexpr Range share(size_t count, size_t parts, size_t index) {
  const auto start = [&](size_t i) { return i * (count / parts) + (i < count % parts ? i : count % parts); };
  return {start(index), start(index + 1)};
}

}  // namespace stagecoach
