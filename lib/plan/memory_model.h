#pragma once

#include "model/model.h"
#include "pipeline/layout.h"
#include "plan/request.h"

namespace stagecoach {

/// One rank's peak resident memory, by use.
struct RankMemory {
  /// The program, MPI, OpenBLAS's buffers and the batch's tokens.
  size_t base = 0;
  size_t weights = 0;
  size_t gradients = 0;
  size_t optimizer = 0;
  /// Microbatches in flight, and the scratch of the running layer or of the export.
  size_t activations = 0;
  /// Tensors on their way in or out, and the rows of a tied table.
  size_t transfers = 0;
  /// Whether the rank packs its weights for their products, and what that adds to them.
  bool packs = false;
  size_t packed = 0;

  size_t state() const { return weights + gradients + optimizer; }
  size_t total() const { return base + state() + packed + activations + transfers; }
};

/// What every layer of a model needs for one microbatch, as the layers state it.
struct MicrobatchNeeds {
  MicrobatchNeeds() = default;
  MicrobatchNeeds(const Model& model, const Workload& workload);

  /// As if each layer were a stage.
  std::vector<LayerCost> costs;
  /// Element n is the last layer's, if its stage has n + 1 slices of the head.
  std::vector<LayerCost> last_costs;
  /// The microbatch between two layers, and between two slices of the head.
  size_t stream_bytes = 0;
  size_t passed_bytes = 0;

  /// Each of `ModelSpec::carried`, with its bytes.
  std::vector<std::pair<const CarriedSpec*, size_t>> carried;

  const LayerCost& cost_in(Range stage, size_t layer) const;
  /// Of the carried tensors that `counts`.
  size_t carried_bytes(FunctionRef<bool(const CarriedSpec&)> counts) const;
  /// What crosses the edge before a layer that takes the residual stream.
  size_t edge_bytes(size_t layer) const {
    return stream_bytes + carried_bytes([&](const CarriedSpec& one) { return one.crosses_edge_before(layer); });
  }
  /// The carried tensors that meet a stage, or else their gradients, and the tensor of its wider edge.
  size_t carrying_bytes(Range stage) const;
};

/// The same for the largest microbatch of a pass over a batch, or its largest piece, and for its prefixes.
struct PassNeeds : MicrobatchNeeds {
  PassNeeds(const Model& model, const StepSizes& sizes, size_t threads);

  /// Each piece's size, against the largest that there can be, and how many of those a microbatch adds up to.
  std::vector<double> piece_shares;
  double piece_amount = 1;
  /// Only if that is smaller.
  MicrobatchNeeds smallest_piece;
  /// The prefix microbatches: their count, the largest, and how many of that size they add up to.
  size_t prefixes = 0;
  MicrobatchNeeds prefix;
  double prefix_amount = 0;
  /// What each layer keeps of them for the other microbatches.
  std::vector<size_t> shared_bytes;
  /// The most tokens that a replica computes.
  size_t tokens = 0;
};

/// The same for a request's steps, with what the layers need besides.
struct LayerNeeds : PassNeeds {
  LayerNeeds(const Model& model, const PlanRequest& request);

  /// If the validation set has sizes of its own.
  std::optional<PassNeeds> held_out;

  std::vector<size_t> weight_bytes;
  std::vector<size_t> trained_bytes;
  std::vector<size_t> optimizer_bytes;
  /// The largest weight that is whole for a moment, while it is quantized or exported.
  std::vector<size_t> passing_bytes;

  /// The weights, and for those that are trained a gradient and one replica's share of the optimizer's state.
  size_t state_bytes(size_t layer) const { return weight_bytes[layer] + trained_bytes[layer] + optimizer_bytes[layer]; }
};

/// `memory`, once the rank that holds `layers` has packed its weights.
RankMemory with_packed_weights(RankMemory memory, const Model& model, const std::vector<size_t>& layers);

/// Predicts memory under one schedule. A rank runs its actions in a fixed order, so what it holds at
/// each one does not depend on timing.
class MemoryModel {
 public:
  /// The first three must outlive the model. The schedule's microbatches are the pieces, as `with_pieces` gives them.
  MemoryModel(const Model& model, const PlanRequest& request, const LayerNeeds& needs, const Schedule& schedule);

  RankMemory of_rank(const Layout& layout, size_t rank) const;
  /// The most microbatches that `stage` holds at once.
  double in_flight(size_t stage) const { return in_flight_[stage]; }

 private:
  /// A stage's microbatches that are between F and I, and between I and W. A piece counts by its size.
  struct Held {
    double kept = 0;
    double deferred = 0;
  };
  /// An action that may be a rank's fullest, with the other microbatches that each of its stages then holds.
  struct Moment {
    size_t local_stage;
    ActionKind kind;
    /// Of its piece.
    double size;
    std::vector<Held> others;
  };

  /// One microbatch on one stage.
  struct StageBytes {
    size_t kept = 0;
    size_t deferred = 0;
    /// The most during each kind of action, what it keeps included.
    size_t forward = 0;
    size_t whole_backward = 0;
    size_t input = 0;

    size_t during(ActionKind kind) const {
      return kind == ActionKind::kForward ? forward : kind == ActionKind::kInput ? input : whole_backward;
    }
  };

  void find_moments(size_t rank, const std::vector<Action>& actions);
  StageBytes stage_bytes(const MicrobatchNeeds& needs, Range layers, const RecomputedLayers& recomputed) const;
  /// The most that the rank's microbatches take at once: without its prefixes, and then with them.
  size_t peak_of_schedule(const Layout& layout, size_t rank) const;
  size_t peak_with_prefixes(const Layout& layout, size_t rank) const;
  /// The same for forwards that keep no activations.
  size_t peak_of_forwards(const PassNeeds& needs, const Layout& layout, size_t rank) const;
  size_t base_bytes(size_t rank) const;
  size_t transfer_bytes(const PassNeeds& needs, const Layout& layout, size_t rank) const;

  const Model& model_;
  const PlanRequest& request_;
  const LayerNeeds& needs_;
  std::vector<std::vector<size_t>> stages_of_rank_;
  std::vector<std::vector<Moment>> moments_;
  std::vector<double> in_flight_;
};

}  // namespace stagecoach
