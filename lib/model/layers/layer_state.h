#pragma once

#include <memory>
#include <vector>

#include "tensor/tensor.h"

namespace stagecoach {

/// A value for each of several owners, of a type that only its owner knows. That type has `memory_bytes`.
/// A copy has its own values.
class LayerState {
 public:
  LayerState() = default;
  LayerState(const LayerState& other) {
    for (const auto& [owner, slot] : other.slots_) slots_.emplace_back(owner, slot->copy());
  }
  LayerState(LayerState&&) noexcept = default;
  LayerState& operator=(LayerState other) noexcept {
    slots_.swap(other.slots_);
    return *this;
  }
  ~LayerState() = default;

  /// It is empty at first.
  template <typename Value>
  Value& get(const void* owner) {
    for (const auto& [known, slot] : slots_) {
      if (auto* holder = known == owner ? dynamic_cast<Holder<Value>*>(slot.get()) : nullptr) return holder->value;
    }
    slots_.emplace_back(owner, std::make_unique<Holder<Value>>());
    return get<Value>(owner);
  }

  size_t memory_bytes() const {
    size_t bytes = 0;
    for (const auto& [owner, slot] : slots_) bytes += slot->memory_bytes();
    return bytes;
  }

  /// Empties the values, but keeps their places, so that inner them again takes nothing from the heap.
  void clear() {
    for (const auto& [owner, slot] : slots_) slot->clear();
  }

 private:
  struct Slot {
    virtual ~Slot() = default;
    virtual std::unique_ptr<Slot> copy() const = 0;
    virtual size_t memory_bytes() const = 0;
    virtual void clear() = 0;
  };
  template <typename Value>
  struct Holder final : Slot {
    std::unique_ptr<Slot> copy() const override { return std::make_unique<Holder>(*this); }
    size_t memory_bytes() const override { return value.memory_bytes(); }
    void clear() override { value = {}; }
    Value value;
  };

  std::vector<std::pair<const void*, std::unique_ptr<Slot>>> slots_;
};

template <typename... Parts>
size_t bytes_in(const Parts&... parts) {
  return (parts.memory_bytes() + ...);
}

}  // namespace stagecoach
