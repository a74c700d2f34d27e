#pragma once

#include <condition_variable>
#include <functional>
#include <string>
#include <thread>
#include <vector>

#include "comm/transport.h"

namespace stagecoach {

/// A thread that attends to MPI while the rank computes. It moves transfers along, which MPI does only
/// when called, and answers pings, so that a slow rank can be told from a frozen one.
///
/// It also ends the job. The rank that fails, or gets SIGTERM, tells all the others, and they all answer.
/// The lowest that failed prints its message; then every rank exits with that rank's status.
class Watchdog {
 public:
  explicit Watchdog(Transport& transport);
  ~Watchdog();

  /// Says that a transfer has begun.
  void wake() { wakeup_.notify_one(); }
  /// How many pings `rank` has answered.
  size_t answers_from(size_t rank) const { return answers_[rank]; }
  void set_hosts(std::vector<std::string> hosts);
  /// "rank 3 on node7"
  std::string describe(size_t rank) const;

  /// As `World::on_termination`.
  void on_termination(std::function<void()> save);

  [[noreturn]] void fail(std::string message, int status);

 private:
  void watch();
  void read_signals();
  [[noreturn]] void end_job(Signal mine);
  /// Empty if a witness has said it.
  std::string termination_message() const;

  Transport& transport_;
  std::vector<std::atomic<size_t>> answers_;
  /// Why each rank is ending, as far as it has said.
  std::vector<std::optional<Signal>> farewells_;
  bool told_to_end_ = false;

  mutable std::mutex mutex_;
  std::condition_variable wakeup_;
  std::vector<std::string> hosts_;
  std::optional<Signal> failure_;
  std::string message_;
  bool done_ = false;
  /// Held for good once the job is ending.
  std::mutex saving_;
  std::function<void()> save_;
  std::thread thread_;
};

}  // namespace stagecoach
