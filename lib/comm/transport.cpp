#include "comm/transport.h"

#include <mpi.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <limits>
#include <vector>

#include "base/error.h"
#include "base/strings.h"

namespace stagecoach {
namespace {

/// A signal is an empty message with its own number as the tag. Other messages' tags follow.
constexpr int kSignalTags = static_cast<int>(Signal::kEnding) + 1;

void check(int code, std::string_view call) {
  if (code == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(code, text.data(), &length);
  throw Error("{} failed: {}", call, text.data());
}

/// A pointer in Open MPI, an int in MPICH.
union RequestBits {
  Transport::Handle handle = 0;
  MPI_Request request;
};

/// A count and a type for any number of bytes: MPI's counts are ints.
class Extent {
 public:
  explicit Extent(size_t bytes) : count(static_cast<int>(bytes)) {
    if (bytes <= std::numeric_limits<int>::max()) return;
    MPI_Datatype gibibyte{};
    MPI_Type_contiguous(kGiB, MPI_BYTE, &gibibyte);
    const std::array lengths{static_cast<int>(bytes / kGiB), static_cast<int>(bytes % kGiB)};
    const std::array<MPI_Aint, 2> offsets{0, static_cast<MPI_Aint>(bytes / kGiB * kGiB)};
    const std::array<MPI_Datatype, 2> types{gibibyte, MPI_BYTE};
    MPI_Type_create_struct(2, lengths.data(), offsets.data(), types.data(), &type);
    MPI_Type_commit(&type);
    MPI_Type_free(&gibibyte);
    count = 1;
  }
  /// Relative to MPI_BOTTOM.
  explicit Extent(std::span<const std::span<std::byte>> pieces) : count(1) {
    std::vector<int> lengths;
    std::vector<MPI_Aint> addresses;
    for (const std::span<std::byte> piece : pieces) {
      for (size_t at = 0; at < piece.size(); at += kGiB) {
        lengths.push_back(static_cast<int>(std::min(kGiB, piece.size() - at)));
        MPI_Get_address(&piece[at], &addresses.emplace_back());
      }
    }
    MPI_Type_create_hindexed(static_cast<int>(lengths.size()), lengths.data(), addresses.data(), MPI_BYTE, &type);
    MPI_Type_commit(&type);
  }
  ~Extent() {
    if (type != MPI_BYTE) MPI_Type_free(&type);
  }
  Extent(const Extent&) = delete;
  Extent& operator=(const Extent&) = delete;

  int count;
  MPI_Datatype type = MPI_BYTE;
};

auto sending(const void* data, size_t to, int tag) {
  return [=](const Extent& extent, MPI_Request* request) {
    return MPI_Isend(data, extent.count, extent.type, static_cast<int>(to), tag, MPI_COMM_WORLD, request);
  };
}

auto receiving(void* data, size_t from, int tag) {
  return [=](const Extent& extent, MPI_Request* request) {
    return MPI_Irecv(data, extent.count, extent.type, static_cast<int>(from), tag, MPI_COMM_WORLD, request);
  };
}

}  // namespace

bool Transport::launched() {
  return environment("OMPI_COMM_WORLD_RANK") || environment("PMIX_RANK") || environment("PMI_RANK") ||
         environment("PMI_ID");
}

Transport::Transport() {
  int provided = 0;
  // Our calls take turns, but Open MPI 4 tells UCX of a second thread only at this level.
  check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &provided), "MPI_Init_thread");
  if (provided < MPI_THREAD_SERIALIZED) throw Error("this MPI library lacks MPI_THREAD_SERIALIZED");
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  int rank = 0;
  int size = 0;
  int found = 0;
  int* greatest_tag = nullptr;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, static_cast<void*>(&greatest_tag), &found);
  rank_ = static_cast<size_t>(rank);
  size_ = static_cast<size_t>(size);
  greatest_tag_ = static_cast<size_t>((found != 0 ? *greatest_tag : 32767) - kSignalTags);
}

Transport::~Transport() { MPI_Finalize(); }

int Transport::checked_tag(size_t tag) const {
  if (tag > greatest_tag_) {
    throw Error("this MPI library has only {} message tags. Use fewer, larger microbatches.", greatest_tag_);
  }
  return static_cast<int>(tag) + kSignalTags;
}

template <typename Bytes, typename Post>
Transport::Handle Transport::start(Bytes bytes, const Post& post, const char* name) {
  const std::lock_guard lock(mutex_);
  const Extent extent(bytes);
  RequestBits bits;
  check(post(extent, &bits.request), name);
  ++unspent_;
  return bits.handle;
}

Transport::Handle Transport::send(std::span<const std::byte> bytes, size_t to, size_t tag) {
  return start(bytes.size(), sending(bytes.data(), to, checked_tag(tag)), "MPI_Isend");
}

Transport::Handle Transport::receive(std::span<std::byte> bytes, size_t from, size_t tag) {
  return start(bytes.size(), receiving(bytes.data(), from, checked_tag(tag)), "MPI_Irecv");
}

Transport::Handle Transport::send(std::span<const std::span<std::byte>> pieces, size_t to, size_t tag) {
  if (pieces.size() == 1) return send(pieces.front(), to, tag);
  return start(pieces, sending(MPI_BOTTOM, to, checked_tag(tag)), "MPI_Isend");
}

Transport::Handle Transport::receive(std::span<const std::span<std::byte>> pieces, size_t from, size_t tag) {
  if (pieces.size() == 1) return receive(pieces.front(), from, tag);
  return start(pieces, receiving(MPI_BOTTOM, from, checked_tag(tag)), "MPI_Irecv");
}

bool Transport::finished(Handle handle) {
  const std::lock_guard lock(mutex_);
  RequestBits bits{handle};
  int done = 0;
  check(MPI_Test(&bits.request, &done, MPI_STATUS_IGNORE), "a transfer");
  if (done != 0) --unspent_;
  return done != 0;
}

void Transport::signal(Signal signal, size_t to) {
  const std::lock_guard lock(mutex_);
  MPI_Request request{};
  if (MPI_Isend(nullptr, 0, MPI_BYTE, static_cast<int>(to), static_cast<int>(signal), MPI_COMM_WORLD, &request) ==
      MPI_SUCCESS) {
    MPI_Request_free(&request);
  }
}

std::optional<std::pair<Signal, size_t>> Transport::next_signal() {
  const std::lock_guard lock(mutex_);
  for (int tag = 0; tag < kSignalTags; ++tag) {
    int arrived = 0;
    MPI_Status status;
    if (MPI_Iprobe(MPI_ANY_SOURCE, tag, MPI_COMM_WORLD, &arrived, &status) != MPI_SUCCESS || arrived == 0) continue;
    MPI_Recv(nullptr, 0, MPI_BYTE, status.MPI_SOURCE, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return std::pair(static_cast<Signal>(tag), static_cast<size_t>(status.MPI_SOURCE));
  }
  return std::nullopt;
}

void Transport::abort(int status) {
  // Aborting talks to the launcher, which may be beyond a cut link.
  alarm(10);
  const std::lock_guard lock(mutex_);
  MPI_Abort(MPI_COMM_WORLD, status);
  _exit(status);
}

}  // namespace stagecoach
