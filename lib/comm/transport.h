#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>
#include <span>

#include "base/numbers.h"

namespace stagecoach {

/// What ranks tell each other outside the flow of the work.
enum class Signal : std::uint8_t { kPing, kPong, kFailed, kBadInput, kTerminated, kEnding };

/// MPI itself, for two threads in turn. No call but the constructor and destructor blocks.
class Transport {
 public:
  /// An `MPI_Request`.
  using Handle = std::uintptr_t;

  /// Whether `mpirun`, `srun` or the like started this process.
  static bool launched();

  Transport();
  ~Transport();
  Transport(const Transport&) = delete;
  Transport& operator=(const Transport&) = delete;

  size_t rank() const { return rank_; }
  size_t size() const { return size_; }

  Handle send(std::span<const std::byte> bytes, size_t to, size_t tag);
  Handle receive(std::span<std::byte> bytes, size_t from, size_t tag);
  /// The same for a message whose bytes lie in several places.
  Handle send(std::span<const std::span<std::byte>> pieces, size_t to, size_t tag);
  Handle receive(std::span<const std::span<std::byte>> pieces, size_t from, size_t tag);
  /// Once this is true the handle is spent.
  bool finished(Handle handle);
  /// Whether any handle is unspent.
  bool busy() const { return unspent_ > 0; }

  /// Never fails, even if `to` is dead.
  void signal(Signal signal, size_t to);
  /// The next signal that has arrived, and its sender. Looking for one also moves every transfer along.
  std::optional<std::pair<Signal, size_t>> next_signal();

  [[noreturn]] void abort(int status);

 private:
  int checked_tag(size_t tag) const;
  template <typename Bytes, typename Post>
  Handle start(Bytes bytes, const Post& post, const char* name);

  std::mutex mutex_;
  size_t rank_ = 0;
  size_t size_ = 1;
  size_t greatest_tag_ = 0;
  std::atomic<size_t> unspent_ = 0;
};

}  // namespace stagecoach
