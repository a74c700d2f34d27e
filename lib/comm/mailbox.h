#pragma once

#include <array>
#include <list>
#include <memory>

#include "comm/world.h"
#include "tensor/tensor.h"

namespace stagecoach {

enum class Payload : std::uint8_t { kActivations, kGradients, kTableRows, kTableGradients };

/// What a tensor is, and which stage it is for.
struct Address {
  Payload payload = Payload::kActivations;
  size_t stage = 0;
  size_t microbatch = 0;

  bool operator==(const Address&) const = default;
};

/// Carries tensors between stages. A message is its address and shape in a Boost archive, then the
/// elements, sent from where they lie. Between two stages of one rank the tensor is only handed over.
class Mailbox {
 public:
  Mailbox(World& world, BufferPool* pool, size_t stages);
  ~Mailbox();

  /// Does not wait. The tensor is kept until it has gone.
  void send(Address address, Tensor tensor, size_t to);
  /// Starts receiving, unless `from` is this rank.
  void expect(Address address, TensorShape shape, size_t from);
  /// Waits for a tensor that was expected, or that this rank sent to itself.
  Tensor take(Address address);

  /// Of an expected tensor that is all here, if there is one: `take` would not wait for it.
  std::optional<Address> arrived();

  /// Frees the tensors that have gone.
  void tidy();
  /// Waits until no more than `count` are still on their way out.
  void flush(size_t count = 0);

 private:
  class Codec;
  struct Parcel {
    Address address;
    Tensor tensor;
    bool remote = false;
    std::array<char, 48> header{};
    Request header_request;
    Request body_request;
  };
  using Parcels = std::list<Parcel>;

  Parcel& open(Parcels& list, Address address, Tensor tensor, bool remote);
  Tensor close(Parcels& list, Parcels::iterator parcel);
  size_t tag_of(Address address) const;

  World& world_;
  BufferPool* pool_;
  size_t stages_;
  std::unique_ptr<Codec> codec_;
  // Nodes move between the lists, so that a steady step allocates none.
  Parcels incoming_;
  Parcels outgoing_;
  Parcels spare_;
};

}  // namespace stagecoach
