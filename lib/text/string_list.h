#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/numbers.h"

namespace stagecoach {

/// Many short strings in one buffer, at four bytes each beyond their text. Holds under 4 GiB.
class StringList {
 public:
  size_t size() const { return starts_.size() - 1; }

  std::string_view operator[](size_t index) const {
    return {text_.data() + starts_[index], starts_[index + 1] - starts_[index]};
  }

  void push_back(std::string_view text) {
    text_ += text;
    starts_.push_back(static_cast<std::uint32_t>(text_.size()));
  }

 private:
  std::string text_;
  std::vector<std::uint32_t> starts_{0};
};

}  // namespace stagecoach
