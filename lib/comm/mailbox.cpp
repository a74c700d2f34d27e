#include "comm/mailbox.h"

#include <boost/archive/binary_iarchive.hpp>
#include <boost/archive/binary_oarchive.hpp>

#include <algorithm>

#include "base/error.h"
#include "comm/collectives.h"
#include "tensor/serialization.h"

namespace stagecoach {
namespace {

constexpr size_t kCargoKinds = 4;

Purpose purpose_of(Address address) {
  switch (address.payload) {
    case Payload::kActivations:
      return {"the activations of microbatch", address.microbatch};
    case Payload::kGradients:
      return {"the gradients of microbatch", address.microbatch};
    case Payload::kTableRows:
      return {"the embedding's rows"};
    default:
      return {"the embedding's gradients"};
  }
}

}  // namespace

/// Two archives over a buffer that can be pointed anywhere. Making an archive allocates, so they are kept.
class Mailbox::Codec : std::streambuf {
 public:
  void write(Parcel& parcel) {
    setp(parcel.header.begin(), parcel.header.end());
    out_ << parcel.address.payload << parcel.address.stage << parcel.address.microbatch << parcel.tensor.shape();
  }

  void verify(Parcel& parcel) {
    Address address;
    TensorShape shape;
    setg(parcel.header.begin(), parcel.header.begin(), parcel.header.end());
    in_ >> address.payload >> address.stage >> address.microbatch >> shape;
    if (address != parcel.address || shape != parcel.tensor.shape()) {
      throw Error("stage {} expected [{}, {}] for microbatch {}, but got [{}, {}] for microbatch {} of stage {}",
                  parcel.address.stage, parcel.tensor.rows(), parcel.tensor.cols(), parcel.address.microbatch,
                  shape.rows, shape.cols, address.microbatch, address.stage);
    }
  }

 private:
  static constexpr unsigned kBare = boost::archive::no_header | boost::archive::no_codecvt;
  boost::archive::binary_oarchive out_{*this, kBare};
  boost::archive::binary_iarchive in_{*this, kBare};
};

Mailbox::Mailbox(World& world, BufferPool* pool, size_t stages)
    : world_(world), pool_(pool), stages_(stages), codec_(std::make_unique<Codec>()), spare_(2 * stages + 16) {}

Mailbox::~Mailbox() = default;

size_t Mailbox::tag_of(Address address) const {
  return kCollectiveTag + 1 + (address.microbatch * stages_ + address.stage) * kCargoKinds +
         static_cast<size_t>(address.payload);
}

Mailbox::Parcel& Mailbox::open(Parcels& list, Address address, Tensor tensor, bool remote) {
  if (spare_.empty()) spare_.emplace_back();
  list.splice(list.end(), spare_, spare_.begin());
  Parcel& parcel = list.back();
  parcel.address = address;
  parcel.tensor = std::move(tensor);
  parcel.remote = remote;
  return parcel;
}

Tensor Mailbox::close(Parcels& list, Parcels::iterator parcel) {
  world_.wait(parcel->header_request);
  world_.wait(parcel->body_request);
  if (&list == &incoming_ && parcel->remote) codec_->verify(*parcel);
  spare_.splice(spare_.begin(), list, parcel);
  return std::move(parcel->tensor);
}

void Mailbox::send(Address address, Tensor tensor, size_t to) {
  const bool remote = to != world_.rank();
  Parcel& parcel = open(remote ? outgoing_ : incoming_, address, std::move(tensor), remote);
  if (!remote) return;
  codec_->write(parcel);
  parcel.header_request =
      world_.send(std::as_bytes(std::span(parcel.header)), to, tag_of(address), purpose_of(address));
  parcel.body_request = world_.send(parcel.tensor.bytes(), to, tag_of(address), purpose_of(address));
}

void Mailbox::expect(Address address, TensorShape shape, size_t from) {
  if (from == world_.rank()) return;
  Parcel& parcel = open(incoming_, address, Tensor(shape, pool_), true);
  parcel.header_request =
      world_.receive(std::as_writable_bytes(std::span(parcel.header)), from, tag_of(address), purpose_of(address));
  parcel.body_request = world_.receive(parcel.tensor.bytes(), from, tag_of(address), purpose_of(address));
}

Tensor Mailbox::take(Address address) {
  const auto parcel = std::ranges::find(incoming_, address, &Parcel::address);
  if (parcel == incoming_.end()) {
    throw Error("nothing is on its way to stage {} for microbatch {}", address.stage, address.microbatch);
  }
  return close(incoming_, parcel);
}

std::optional<Address> Mailbox::arrived() {
  for (Parcel& parcel : incoming_) {
    if (world_.finished(parcel.header_request) && world_.finished(parcel.body_request)) return parcel.address;
  }
  return std::nullopt;
}

void Mailbox::tidy() {
  for (auto next = outgoing_.begin(); next != outgoing_.end();) {
    const auto parcel = next++;
    if (world_.finished(parcel->header_request) && world_.finished(parcel->body_request)) close(outgoing_, parcel);
  }
}

void Mailbox::flush(size_t count) {
  while (outgoing_.size() > count) close(outgoing_, outgoing_.begin());
}

}  // namespace stagecoach
