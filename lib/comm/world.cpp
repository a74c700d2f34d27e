#include "comm/world.h"

#include <utility>

#include "base/error.h"
#include "base/machine.h"
#include "base/units.h"
#include "comm/collectives.h"
#include "comm/watchdog.h"

namespace stagecoach {

using namespace std::chrono_literals;

World::World() {
  if (!Transport::launched()) return;
  transport_ = std::make_unique<Transport>();
  rank_ = transport_->rank();
  size_ = transport_->size();
  watchdog_ = std::make_unique<Watchdog>(*transport_);
}

World::~World() {
  guard([&] { barrier(*this, {"the end of the job"}); });
}

Request World::track(std::uintptr_t handle, size_t peer, bool sending, Purpose purpose) {
  Request request;
  request.handle_ = handle;
  request.peer_ = peer;
  request.sending_ = sending;
  request.purpose_ = purpose;
  if (sending && !finished(request)) watchdog_->wake();
  return request;
}

Request World::send(std::span<const std::byte> bytes, size_t to, size_t tag, Purpose purpose) {
  sent_bytes_ += bytes.size();
  return track(transport_->send(bytes, to, tag), to, true, purpose);
}

Request World::receive(std::span<std::byte> bytes, size_t from, size_t tag, Purpose purpose) {
  return track(transport_->receive(bytes, from, tag), from, false, purpose);
}

Request World::send_pieces(std::span<const std::span<std::byte>> pieces, size_t to, size_t tag, Purpose purpose) {
  for (const std::span<std::byte> piece : pieces) sent_bytes_ += piece.size();
  return track(transport_->send(pieces, to, tag), to, true, purpose);
}

Request World::receive_pieces(std::span<const std::span<std::byte>> pieces, size_t from, size_t tag, Purpose purpose) {
  return track(transport_->receive(pieces, from, tag), from, false, purpose);
}

bool World::finished(Request& request) {
  if (request.handle_ && transport_->finished(*request.handle_)) request.handle_.reset();
  return !request.handle_;
}

void World::wait(Request& request) {
  if (finished(request)) return;
  const Stopwatch watch;
  size_t answers = watchdog_->answers_from(request.peer_);
  double silence = 0;
  bool pinged = false;
  for (double before = 0; !finished(request);) {
    const double now = watch.seconds();
    // A long gap means that this rank was suspended itself, probably with all the others.
    silence += std::min(now - std::exchange(before, now), 0.25);
    if (const size_t latest = watchdog_->answers_from(request.peer_); latest != answers) {
      answers = latest;
      silence = 0;
      pinged = false;
    }
    if (silence > timeout_) give_up(request);
    if (!pinged && silence > timeout_ / 4) {
      transport_->signal(Signal::kPing, request.peer_);
      pinged = true;
    }
    // Spinning would starve other ranks on a crowded host.
    if (now < 0.002) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(now < 1 ? 100us : 1000us);
    }
  }
  waited_seconds_ += watch.seconds();
}

void World::give_up(const Request& request) {
  const Purpose& purpose = request.purpose_;
  const std::string what = purpose.number ? fmt::format("{} {}", purpose.what, *purpose.number) : purpose.what;
  const std::string peer = watchdog_->describe(request.peer_);
  watchdog_->fail(
      fmt::format("{} waited for {}, and had no sign of life from it for {} (--timeout): it is frozen or unreachable.",
                  watchdog_->describe(rank_),
                  request.sending_ ? fmt::format("{} to take {}", peer, what) : fmt::format("{} from {}", what, peer),
                  format_duration(timeout_)),
      1);
}

void World::guard(FunctionRef<void()> work) {
  if (size_ == 1) return work();
  try {
    work();
  } catch (const std::exception& error) {
    if (is_root()) watchdog_->fail(error.what(), exit_status(error));
    // Bad input is usually bad on every rank, and then rank 0 says so without naming a rank.
    if (is_bad_input(error)) std::this_thread::sleep_for(500ms);
    watchdog_->fail(fmt::format("rank {} on {}: {}", rank_, host_name(), error.what()), exit_status(error));
  }
}

void World::on_termination(std::function<void()> save) {
  if (watchdog_) watchdog_->on_termination(std::move(save));
}

void World::set_hosts(std::vector<std::string> hosts) {
  if (watchdog_) watchdog_->set_hosts(std::move(hosts));
}

}  // namespace stagecoach
