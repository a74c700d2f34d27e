#include "plan/memory_model.h"

#include <algorithm>
#include <cmath>

#include "comm/replica_group.h"
#include "formats/weight_stream.h"
#include "kernels/matmul.h"
#include "pipeline/executor.h"

namespace stagecoach {
namespace {

// Measured on Debian 12: the program with its libraries, and what Open MPI adds to it.
constexpr size_t kProgramBytes = 20 * kMiB;
constexpr size_t kMpiBytes = 10 * kMiB;
/// What it buffers for each other replica, and for so many at most: a scattered message is copied in fragments.
constexpr size_t kPeerBytes = 2 * kMiB;
constexpr size_t kMostBusyPeers = 16;
/// Gaps between the pool's buffers, as a share of those in use. Each stage beyond two adds to them, since its buffers
/// live and die among the others'.
constexpr double kGapShare = 0.02;
constexpr double kGapShareOfStage = 0.015;
/// The pool of the weights and that of the activations each end in a huge page.
constexpr size_t kPoolEndBytes = 2 * BufferPool::kHugePage;
/// An MLP's usual width over the model's.
constexpr size_t kMlpWidening = 4;
/// As read, as dealt to microbatches, the next one, and for validation.
constexpr size_t kBatchCopies = 4;
/// A `SavedSegment` and the slots of its tapes, without their tensors.
constexpr size_t kSegmentRecordBytes = sizeof(SavedSegment) + kKiB;
/// A piece as it is stored, as floats, and as it is written.
constexpr size_t kExportBytes = 3 * WeightStream::kPieceBytes;

size_t most_threads(const PlanRequest& request) {
  return std::ranges::max(request.ranks, {}, &RankLimits::threads).threads;
}

/// Of one batch.
size_t tree_bytes(const StepSizes& sizes, const PassNeeds& needs) {
  if (!sizes.has_trees()) return 0;
  const size_t targets = sizes.sharing ? sizes.most().batch_targets : sizes.batch_size * sizes.seq_len;
  return sizes.replicas * needs.tokens * sizeof(Token) + targets * sizeof(SpanTree::Target);
}

/// What every rank holds of a sequence head's rows: as made, as exchanged, and an objective's copy, gradient and
/// scores.
size_t readout_bytes(const Model& model, const StepSizes& sizes) {
  constexpr size_t kCopies = 5;
  if (!model.spec().sequence_head) return 0;
  const SequenceHead& head = model.sequence_head();
  return float_bytes(sizes.batch_size * sizes.sequences_per_sample,
                     kCopies * std::max(head.outputs(), head.pooled_width()) + SequenceObjective::kMostScratchCols);
}

Workload whole_workload(const StepSizes& sizes, size_t threads) {
  if (!sizes.sharing) {
    return {sizes.microbatch_tokens(),
            sizes.seq_len,
            threads,
            sizes.target_share,
            {},
            sizes.microbatch_size * sizes.sequences_per_sample};
  }
  const TreeSurvey most = sizes.most();
  // Sharing leaves the targets, and takes the other tokens.
  const double target_share = std::min(1.0, sizes.target_share * sizes.sharing->survey.tokens_per_own_token);
  const size_t longest =
      std::max(ceil_div(sizes.seq_len, sizes.sharing->sequences), sizes.sharing->rules.common_tokens + 1);
  return {most.tokens,
          longest,
          threads,
          target_share,
          {most.spans, most.prefix_tokens, sizes.sharing->rules.common_tokens, most.targets}};
}

/// What these layers keep of a piece for the later ones.
size_t shared_by(const MicrobatchNeeds& piece, Range layers) {
  size_t bytes = 0;
  for (size_t layer = layers.begin; layer < layers.end; ++layer) bytes += piece.costs[layer].shared_bytes;
  return bytes;
}

/// Of the largest piece, which attends as much as an average one, and has all the others before it.
Workload workload_of(const StepSizes& sizes, size_t threads) {
  Workload workload = whole_workload(sizes, threads);
  if (!sizes.pieces.cuts()) return workload;
  const size_t whole = workload.tokens;
  if (!sizes.sharing) workload.tree = {.spans = workload.sequences, .targets = whole};
  workload.tokens = sizes.equal_lengths ? std::ranges::max(sizes.piece_sizes()) : sizes.pieces.most_rows(whole);
  workload.tree.earlier_tokens += whole - workload.tokens;
  workload.tree.targets = std::min(workload.tree.targets, workload.tokens * workload.tree.spans);
  return workload;
}

}  // namespace

MicrobatchNeeds::MicrobatchNeeds(const Model& model, const Workload& workload)
    : stream_bytes(float_bytes(workload.tokens, model.spec().width)) {
  for (const auto& layer : model.layers()) costs.push_back(layer->cost(workload));
  for (Workload last = workload; last.last_slices <= model.options().head_slices; ++last.last_slices) {
    last_costs.push_back(model.layers().back()->cost(last));
  }
  passed_bytes = float_bytes(workload.most_predictions(), model.spec().width + Head::kTotalsWidth);
  for (const CarriedSpec& one : model.spec().carried) {
    carried.emplace_back(&one, float_bytes(workload.tokens, one.cols));
  }
}

size_t MicrobatchNeeds::carried_bytes(FunctionRef<bool(const CarriedSpec&)> counts) const {
  size_t sum = 0;
  for (const auto& [one, bytes] : carried) sum += counts(*one) ? bytes : 0;
  return sum;
}

size_t MicrobatchNeeds::carrying_bytes(Range stage) const {
  const size_t edge = std::max(edge_bytes(stage.begin), edge_bytes(stage.end));
  return carried_bytes([&](const CarriedSpec& one) { return one.meets(stage); }) + (edge > stream_bytes ? edge : 0);
}

const LayerCost& MicrobatchNeeds::cost_in(Range stage, size_t layer) const {
  static constexpr LayerCost kNothing{};
  if (stage.end < costs.size() || layer + last_costs.size() < costs.size()) return costs[layer];
  return layer + 1 < costs.size() ? kNothing : last_costs[std::min(stage.size(), last_costs.size()) - 1];
}

PassNeeds::PassNeeds(const Model& model, const StepSizes& sizes, size_t threads)
    : MicrobatchNeeds(model, workload_of(sizes, threads)), shared_bytes(costs.size()) {
  const TreeSurvey most = sizes.most();
  tokens = sizes.microbatches() * most.tokens + most.prefix_tokens;
  const Workload of_largest = workload_of(sizes, threads);
  const size_t largest = of_largest.tokens;
  const std::vector<size_t> pieces = sizes.piece_sizes();
  for (const size_t size : pieces) piece_shares.push_back(std::min(1.0, ratio(size, largest)));
  piece_amount = ratio(most.tokens, largest);
  if (std::ranges::min(piece_shares) < 1) {
    Workload least = of_largest;
    least.tokens = std::ranges::min(pieces);
    least.tree.earlier_tokens += largest - least.tokens;
    least.tree.targets = std::min(least.tree.targets, least.tokens * least.tree.spans);
    smallest_piece = {model, least};
  }
  if (most.prefix_tokens == 0) return;
  Workload workload{most.prefix_tokens,
                    std::min(most.prefix_tokens, sizes.seq_len),
                    threads,
                    0,
                    {most.prefix_spans, most.prefix_tokens, 0, most.targets}};
  std::ranges::transform(MicrobatchNeeds(model, workload).costs, shared_bytes.begin(), &LayerCost::shared_bytes);
  workload.tokens = longest_prefix_piece(most.prefix_tokens);
  prefixes = prefix_pieces(most.prefix_tokens);
  prefix = {model, workload};
  prefix_amount = ratio(most.prefix_tokens, workload.tokens);
}

LayerNeeds::LayerNeeds(const Model& model, const PlanRequest& request)
    : PassNeeds(model, request.sizes, most_threads(request)) {
  if (request.sizes.held_out) held_out.emplace(model, request.sizes.validation(), most_threads(request));
  for (const auto& layer : model.layers()) {
    for (auto* list : {&weight_bytes, &trained_bytes, &optimizer_bytes, &passing_bytes}) list->push_back(0);
    for (const Parameter& parameter : layer->parameters()) {
      weight_bytes.back() += parameter.held_bytes();
      optimizer_bytes.back() += ceil_div(request.choices.optimizer->state_bytes(parameter), request.sizes.replicas);
      const bool balances_codes = parameter.use.coding && parameter.use.int8_backward;
      if (parameter.use.is_lossy() || balances_codes) {
        passing_bytes.back() = std::max(passing_bytes.back(), parameter.shape.bytes());
      }
      trained_bytes.back() += parameter.trainable() ? parameter.shape.bytes() : 0;
    }
  }
}

RankMemory with_packed_weights(RankMemory memory, const Model& model, const std::vector<size_t>& layers) {
  memory.packs = true;
  for (const size_t layer : layers) {
    for (const Parameter& parameter : model.layers()[layer]->parameters()) {
      memory.packed += parameter.packed_bytes();
      memory.activations = std::max(memory.activations, parameter.packing_scratch_bytes() + kPoolEndBytes);
    }
  }
  return memory;
}

MemoryModel::MemoryModel(const Model& model, const PlanRequest& request, const LayerNeeds& needs,
                         const Schedule& schedule)
    : model_(model),
      request_(request),
      needs_(needs),
      stages_of_rank_(schedule.ranks()),
      moments_(schedule.ranks()),
      in_flight_(schedule.stages()) {
  const std::vector<size_t> placement = schedule.placement();
  for (size_t stage = 0; stage < placement.size(); ++stage) stages_of_rank_[placement[stage]].push_back(stage);
  // Without a backward to wait for, a forward keeps nothing.
  if (!model.options().training) return;
  for (size_t rank = 0; rank < schedule.ranks(); ++rank) find_moments(rank, schedule.actions[rank]);
}

void MemoryModel::find_moments(size_t rank, const std::vector<Action>& actions) {
  const std::vector<size_t>& stages = stages_of_rank_[rank];
  std::vector<Moment>& moments = moments_[rank];
  std::vector<Held> counts(stages.size());
  const auto covers = [](const Moment& a, const Moment& b) {
    static constexpr double kRounding = 1e-9;
    return a.local_stage == b.local_stage && a.kind == b.kind && a.size >= b.size &&
           std::ranges::equal(a.others, b.others, [](Held x, Held y) {
             return x.kept + kRounding >= y.kept && x.deferred + kRounding >= y.deferred;
           });
  };
  for (const Action& action : actions) {
    const auto local = static_cast<size_t>(std::ranges::find(stages, action.stage) - stages.begin());
    auto& [kept, deferred] = counts[local];
    const double size = needs_.piece_shares[action.microbatch % needs_.piece_shares.size()];
    if (action.kind == ActionKind::kWeight) {
      deferred -= size;
      continue;
    }
    if (action.kind != ActionKind::kForward) kept -= size;
    Moment moment{local, action.kind, size, counts};
    if (std::ranges::none_of(moments, [&](const Moment& other) { return covers(other, moment); })) {
      std::erase_if(moments, [&](const Moment& other) { return covers(moment, other); });
      moments.push_back(std::move(moment));
    }
    if (action.kind == ActionKind::kForward) kept += size;
    if (action.kind == ActionKind::kInput) deferred += size;
    in_flight_[action.stage] = std::max(in_flight_[action.stage], kept + deferred);
  }
}

MemoryModel::StageBytes MemoryModel::stage_bytes(const MicrobatchNeeds& needs, Range layers,
                                                 const RecomputedLayers& recomputed) const {
  StageBytes bytes;
  // The backward starts at the stage's end, so a later layer's deferred bytes lie under every earlier peak.
  for (size_t start = layers.begin; start < layers.end;) {
    const Range segment = segment_at(start, layers.end, recomputed);
    size_t held = bytes.kept;
    for (size_t layer = segment.begin; layer < segment.end; ++layer) {
      const LayerCost& cost = needs.cost_in(layers, layer);
      const size_t deferred = recomputed[layer] ? 0 : cost.deferred_bytes;
      const size_t recomputing = recomputed[layer] ? cost.forward_bytes + needs.stream_bytes : 0;
      const size_t backward = held + std::max(cost.backward_bytes, recomputing);
      bytes.forward = std::max(bytes.forward, held + cost.forward_bytes);
      bytes.whole_backward = std::max(bytes.whole_backward, backward);
      bytes.input = std::max(bytes.input + deferred, backward);
      bytes.deferred += deferred;
      held += cost.kept_bytes;
    }
    const size_t input = start < model_.spec().layers() ? needs.stream_bytes : needs.passed_bytes;
    bytes.kept = recomputed[start] ? bytes.kept + input : held;
    start = segment.end;
  }
  const size_t read = needs.carried_bytes([&](const CarriedSpec& one) { return one.is_read_in(layers); });
  const size_t carrying = needs.carrying_bytes(layers);
  bytes.kept += read;
  bytes.forward += carrying;
  bytes.whole_backward += read + carrying;
  bytes.input += read + carrying;
  return bytes;
}

size_t MemoryModel::base_bytes(size_t rank) const {
  const StepSizes& sizes = request_.sizes;
  const RankLimits& limits = request_.ranks[rank];
  const ModelSpec& spec = model_.spec();
  const size_t process = kProgramBytes + (request_.ranks.size() * sizes.replicas > 1 ? kMpiBytes : 0);
  const size_t peers = kPeerBytes * std::min(sizes.replicas - 1, kMostBusyPeers);
  const size_t longest_side = std::max(
      {sizes.microbatch_tokens(), kMlpWidening * spec.width, ceil_div(spec.vocab_size, model_.options().head_slices)});
  const size_t blas = limits.threads * blas_buffer_bytes(longest_side);
  const StepSizes validation = sizes.validation();
  const size_t tokens_and_labels = 2 * sizes.batch_size * std::max(sizes.seq_len, validation.seq_len) * sizeof(Token);
  const size_t sequence_and_microbatch_starts = 2 * sizes.batch_size * sizeof(size_t);
  // A lone rank reads no batch ahead.
  const size_t trees = (request_.ranks.size() * sizes.replicas > 1 ? 2 : 1) *
                       (tree_bytes(sizes, needs_) + (needs_.held_out ? tree_bytes(validation, *needs_.held_out) : 0));
  const size_t batches = kBatchCopies * (tokens_and_labels + sequence_and_microbatch_starts) + trees +
                         sizes.batch_size * std::max(sizes.seq_len, validation.seq_len) * sizes.task_bytes_per_token;
  const size_t token_rows_index = 2 * spec.vocab_size * sizeof(Token);
  const size_t segments = (request_.round_microbatches() * needs_.piece_shares.size() + needs_.prefixes) *
                          ceil_div(model_.layers().size(), request_.ranks.size());
  return std::max(process, limits.least_base_bytes) + peers + blas + batches + token_rows_index +
         segments * kSegmentRecordBytes + model_.shared_bytes() + readout_bytes(model_, sizes);
}

size_t MemoryModel::transfer_bytes(const PassNeeds& needs, const Layout& layout, size_t rank) const {
  const size_t received_ahead = request_.ranks.size() > 1 ? Executor::kLookAhead : 0;
  // One for each neighbouring stage.
  size_t not_yet_taken = 0;
  size_t largest = 0;
  size_t largest_prefix = 0;
  for (const size_t stage : stages_of_rank_[rank]) {
    for (const size_t edge : {layout.stages[stage].begin, layout.stages[stage].end}) {
      largest_prefix = std::max(largest_prefix, needs.prefix.edge_bytes(edge));
      largest = std::max({largest, needs.edge_bytes(edge), largest_prefix});
    }
    if (const size_t slices = layout.head_in(stage).size(); slices > 0 && slices < layout.head_slices) {
      largest = std::max({largest, needs.passed_bytes, needs.prefix.passed_bytes});
    }
    not_yet_taken += (stage > 0 ? 1 : 0) + (stage + 1 < layout.stages.size() ? 1 : 0);
  }
  const bool borrows_rows = model_.spec().tied && layout.placement.front() == rank;
  const bool lends_rows = model_.spec().tied && layout.has_head_on(rank);
  const size_t row_values = borrows_rows || lends_rows ? 1 : 0;
  const size_t row_gradients = borrows_rows && model_.head().trains_rows() ? 1 : 0;
  const size_t rows = std::min(model_.spec().vocab_size, needs.tokens);
  // A stage may send all its prefixes, or a microbatch's pieces, before the next takes any.
  const size_t prefixes = request_.ranks.size() > 1 ? needs.prefixes * largest_prefix : 0;
  const double in_largest = std::max(
      needs.piece_amount, ratio(needs.piece_amount, needs.piece_shares.size()) * static_cast<double>(not_yet_taken));
  return received_ahead * largest +
         (not_yet_taken > 0 ? static_cast<size_t>(in_largest * static_cast<double>(largest)) : 0) + prefixes +
         (row_values + row_gradients) * float_bytes(rows, model_.spec().width);
}

size_t MemoryModel::peak_of_schedule(const Layout& layout, size_t rank) const {
  const double least = std::ranges::min(needs_.piece_shares);
  const auto bytes_of_piece = [&](const MicrobatchNeeds& piece, Range layers) {
    StageBytes bytes = stage_bytes(piece, layers, layout.recomputed);
    const size_t shared = needs_.piece_shares.size() > 1 ? 2 * shared_by(piece, layers) : 0;
    for (size_t* part : {&bytes.kept, &bytes.forward, &bytes.whole_backward, &bytes.input}) *part += shared;
    return bytes;
  };
  std::vector<StageBytes> stages;
  std::vector<StageBytes> smallest;
  for (const size_t stage : stages_of_rank_[rank]) {
    stages.push_back(bytes_of_piece(needs_, layout.stages[stage]));
    if (least < 1) smallest.push_back(bytes_of_piece(needs_.smallest_piece, layout.stages[stage]));
  }
  size_t peak = 0;
  for (const Moment& moment : moments_[rank]) {
    auto held = static_cast<double>(stages[moment.local_stage].during(moment.kind));
    if (least < 1) {
      held = std::lerp(held, static_cast<double>(smallest[moment.local_stage].during(moment.kind)),
                       (1 - moment.size) / (1 - least));
    }
    for (size_t local = 0; local < stages.size(); ++local) {
      held += moment.others[local].kept * static_cast<double>(stages[local].kept) +
              moment.others[local].deferred * static_cast<double>(stages[local].deferred);
    }
    peak = std::max(peak, static_cast<size_t>(held));
  }
  return peak;
}

size_t MemoryModel::peak_with_prefixes(const Layout& layout, size_t rank) const {
  size_t running = peak_of_schedule(layout, rank);
  if (needs_.prefixes == 0) return running;
  size_t held = 0;
  for (const size_t stage : stages_of_rank_[rank]) {
    const Range layers = layout.stages[stage];
    const StageBytes one = stage_bytes(needs_.prefix, layers, layout.recomputed);
    held += static_cast<size_t>(needs_.prefix_amount * static_cast<double>(one.kept));
    for (size_t layer = layers.begin; layer < layers.end; ++layer) {
      held += 2 * needs_.shared_bytes[layer];
    }
    running = std::max(running, std::max(one.forward, one.whole_backward) - one.kept);
  }
  return held + running;
}

size_t MemoryModel::peak_of_forwards(const PassNeeds& needs, const Layout& layout, size_t rank) const {
  size_t held = 0;
  size_t running = 0;
  for (const size_t stage : stages_of_rank_[rank]) {
    // A microbatch's pieces are freed when the rank's last stage has run them all.
    const double pieces = needs.piece_amount + static_cast<double>(stages_of_rank_[rank].back() - stage);
    const size_t shared = needs.piece_shares.size() > 1 ? shared_by(needs, layout.stages[stage]) : 0;
    held += static_cast<size_t>(pieces * static_cast<double>(shared));
    const Range layers = layout.stages[stage];
    const size_t carrying = std::max(needs.carrying_bytes(layers), needs.prefix.carrying_bytes(layers));
    for (size_t layer = layers.begin; layer < layers.end; ++layer) {
      held += needs.shared_bytes[layer];
      running = std::max(running, carrying + needs.cost_in(layers, layer).forward_bytes);
      if (needs.prefixes == 0) continue;
      running = std::max(running, carrying + needs.prefix.cost_in(layers, layer).forward_bytes);
    }
  }
  return held + running;
}

RankMemory MemoryModel::of_rank(const Layout& layout, size_t rank) const {
  RankMemory memory{.base = base_bytes(rank), .transfers = transfer_bytes(needs_, layout, rank)};
  size_t peak = model_.options().training ? peak_with_prefixes(layout, rank) : peak_of_forwards(needs_, layout, rank);
  if (needs_.held_out) {
    memory.transfers = std::max(memory.transfers, transfer_bytes(*needs_.held_out, layout, rank));
    peak = std::max(peak, peak_of_forwards(*needs_.held_out, layout, rank));
  }
  size_t passing = 0;
  for (const size_t stage : stages_of_rank_[rank]) {
    const Range layers = layout.stages[stage];
    for (size_t layer = layers.begin; layer < layers.end; ++layer) {
      memory.weights += needs_.weight_bytes[layer];
      memory.gradients += needs_.trained_bytes[layer];
      memory.optimizer += needs_.optimizer_bytes[layer];
      passing = std::max(passing, needs_.passing_bytes[layer]);
    }
  }

  // The sum over the replicas runs beside the backward, but exporting while no microbatch is in flight.
  memory.transfers += Buckets(memory.gradients / sizeof(float), request_.sizes.replicas).scratch_bytes;
  peak = std::max(peak, passing + kExportBytes);
  const size_t more_stages = std::clamp<size_t>(stages_of_rank_[rank].size(), 2, 8) - 2;
  const double gaps = kGapShare + kGapShareOfStage * static_cast<double>(more_stages);
  memory.activations = static_cast<size_t>((1 + gaps) * static_cast<double>(peak)) + kPoolEndBytes;
  return memory;
}

}  // namespace stagecoach
