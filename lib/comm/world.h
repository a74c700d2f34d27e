#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/function_ref.h"
#include "base/numbers.h"

namespace stagecoach {

class Transport;
class Watchdog;

/// What a transfer is, for the message if it never ends: "the activations of microbatch" 3.
struct Purpose {
  const char* what = "";
  std::optional<size_t> number{};
};

/// A transfer under way. Its buffer must stay until `World` has seen it finish.
class Request {
  friend class World;
  std::optional<std::uintptr_t> handle_;
  size_t peer_ = 0;
  bool sending_ = false;
  Purpose purpose_;
};

/// All the ranks of the job. A process that no launcher started is a world of one, and never starts MPI.
class World {
 public:
  static constexpr double kDefaultTimeoutSeconds = 120;

  World();
  /// Waits for the other ranks.
  ~World();

  size_t rank() const { return rank_; }
  size_t size() const { return size_; }
  bool is_root() const { return rank_ == 0; }

  Request send(std::span<const std::byte> bytes, size_t to, size_t tag, Purpose purpose);
  Request receive(std::span<std::byte> bytes, size_t from, size_t tag, Purpose purpose);
  /// The same for one message whose bytes lie in several places.
  Request send_pieces(std::span<const std::span<std::byte>> pieces, size_t to, size_t tag, Purpose purpose);
  Request receive_pieces(std::span<const std::span<std::byte>> pieces, size_t from, size_t tag, Purpose purpose);
  bool finished(Request& request);
  /// The only place where a rank blocks. It ends the job if the peer answers no ping for the timeout;
  /// a peer that is only slow keeps answering.
  void wait(Request& request);
  void wait(Request&& request) { wait(request); }

  /// Runs `work`. With several ranks, an exception ends the whole job with its message, before anything
  /// that a transfer may still be writing to is destroyed. With one, it is passed on.
  void guard(FunctionRef<void()> work);

  /// Under a launcher, has `save` run on another thread when a signal ends the job with every rank alive. The process
  /// exits when it returns, so it must not call MPI. Replacing it, as with an empty one, waits until it is not running.
  void on_termination(std::function<void()> save);

  void set_timeout(double seconds) { timeout_ = seconds; }
  /// Each rank's host, for messages.
  void set_hosts(std::vector<std::string> hosts);

  double waited_seconds() const { return waited_seconds_; }
  size_t sent_bytes() const { return sent_bytes_; }

 private:
  Request track(std::uintptr_t handle, size_t peer, bool sending, Purpose purpose);
  [[noreturn]] void give_up(const Request& request);

  std::unique_ptr<Transport> transport_;
  std::unique_ptr<Watchdog> watchdog_;
  size_t rank_ = 0;
  size_t size_ = 1;
  double timeout_ = kDefaultTimeoutSeconds;
  double waited_seconds_ = 0;
  size_t sent_bytes_ = 0;
};

}  // namespace stagecoach
