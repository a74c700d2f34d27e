#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "support/scratch.h"

namespace stagecoach::test {

using Words = std::vector<std::string>;

Words operator+(Words first, const Words& second);

struct Outcome {
  /// The exit status, or 128 plus the signal that ended it.
  int status = 0;
  std::string out;
  std::string err;

  /// The lines of `err` that start with "stagecoach: " and are not warnings.
  std::vector<std::string> errors() const;
};

/// A child process with a POSIX session and a current folder of its own, whose output is kept. Destroying it kills the
/// whole session. A `stagecoach` among its words computes in f32 unless it is told otherwise.
class Process {
 public:
  explicit Process(const Words& words, const std::string& input = "");
  ~Process();
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;

  pid_t id() const { return id_; }
  /// The processes of its session, itself included.
  std::vector<pid_t> members() const;
  void kill_all() const;

  bool running();
  /// Its stdout so far.
  std::string output() const;
  /// Throws if it ends, or a minute passes, before its stdout holds `text`.
  void await_output(std::string_view text);
  /// Throws if it has not ended in time: a hang fails the test.
  Outcome finish(double seconds = 120);

 private:
  Scratch scratch_;
  pid_t id_ = 0;
  std::optional<int> status_;
};

/// `mpirun` with what it needs to start any number of ranks on any machine.
Words mpirun_words();
/// The `stagecoach` under test, under `mpirun`. With 0 ranks, on its own.
Words stagecoach_on(size_t ranks, const Words& mpi_options = {});
/// Options of `mpirun` that keep ranks from using shared memory.
Words over_tcp();

inline Outcome run(const Words& words) { return Process(words).finish(); }

}  // namespace stagecoach::test
