// Runs a schedule of its own on a pipeline with a stage per rank. Each rank then runs the whole model by hand,
// with checkpoints, and checks that its layers' gradients are the same to the bit.
//
//   mpirun -n 3 ./own_schedule

#include <cstdio>

#include "formats/model_source.h"
#include "pipeline/executor.h"
#include "schedules/drawing.h"
#include "schedules/validator.h"

using namespace stagecoach;

namespace {

constexpr size_t kMicrobatches = 4;
constexpr size_t kLength = 16;
constexpr std::uint64_t kSeed = 1;

/// Microbatches go through in pairs, and each rank does a pair's weight gradients after passing both on.
Schedule in_pairs(size_t ranks) {
  Schedule schedule{"in pairs", std::vector<std::vector<Action>>(ranks)};
  for (size_t rank = 0; rank < ranks; ++rank) {
    for (size_t first = 0; first < kMicrobatches; first += 2) {
      for (const ActionKind kind : {ActionKind::kForward, ActionKind::kInput, ActionKind::kWeight}) {
        for (const size_t id : {first, first + 1}) schedule.actions[rank].push_back({rank, kind, id});
      }
    }
  }
  return schedule;
}

/// Counting, with one sequence in each microbatch.
Batch counting_batch() {
  Batch batch;
  for (Token token = 0; batch.tokens.size() < kMicrobatches * kLength; ++token) {
    batch.tokens.push_back(token);
    batch.labels.push_back(token + 1);
  }
  for (size_t id = 0; id <= kMicrobatches; ++id) {
    batch.offsets.push_back(id * kLength);
    batch.microbatch_starts.push_back(id);
  }
  return batch;
}

/// The whole model as one stage, a microbatch at a time. Returns the sum of the targets' losses.
double run_by_hand(const Model& model, const Batch& batch, const Workspace& workspace) {
  const StepContext step{.workspace = workspace, .targets = batch.targets()};
  const PipelineStage stage(model.layers(), step);
  MicrobatchManager manager(kMicrobatches, /*checkpoint_activations=*/true);
  for (size_t id = 0; id < kMicrobatches; ++id) manager.enqueue_forward(id);

  double loss = 0;
  while (const std::optional<size_t> next = manager.dequeue_forward()) {
    const size_t id = *next;
    Microbatch& microbatch = manager.get(id);
    microbatch.sequences = {std::span(batch.offsets).subspan(id, 2), id};
    microbatch.input = token_tensor(std::span(batch.tokens).subspan(id * kLength, kLength));
    microbatch.labels = token_tensor(std::span(batch.labels).subspan(id * kLength, kLength));
    stage.forward(microbatch, [&] { manager.maybe_clear_activation(id); });
    stage.backward(microbatch, PipelineStage::Backward::kWhole, [&] { manager.maybe_recompute_activation(id, stage); });
    loss += microbatch.loss;
  }
  return loss;
}

bool same_gradients(const Layer& ours, const Layer& theirs) {
  return std::ranges::equal(ours.parameters(), theirs.parameters(), [](const Parameter& a, const Parameter& b) {
    return std::ranges::equal(a.gradient.bytes(), b.gradient.bytes());
  });
}

void run(World& world) {
  const Schedule schedule = in_pairs(world.size());
  validate(schedule, world.size(), kMicrobatches);

  ModelSource source = ModelSource::find("gpt-tiny", HubFiles::kAll, {});
  source.spec.tied = false;  // Only an executor can lend a tied table to the embedding.
  const Batch batch = counting_batch();
  BufferPool pool;
  const Workspace workspace{Threads(1), &pool};

  Layout layout{.stages = {}, .placement = schedule.placement(), .recomputed = {}};
  for (size_t stage = 0; stage < world.size(); ++stage) {
    layout.stages.push_back(share(source.spec.layers(), world.size(), stage));
  }
  const Model sliced(source.spec, {.positions = kLength});
  const Layers mine = sliced.layers(layout.stages[world.rank()]);
  for (const auto& layer : mine) source.load(*layer, workspace, kSeed);
  Executor executor(world, sliced, layout, workspace);
  const double loss = executor.run(schedule, {batch, {0, kMicrobatches}});

  const Model whole(source.spec, {.positions = kLength});
  for (const auto& layer : whole.layers()) source.load(*layer, workspace, kSeed);
  const double expected_loss = run_by_hand(whole, batch, workspace);
  for (const auto& layer : mine) {
    if (!same_gradients(*layer, *whole.layers()[layer->index()])) {
      throw Error("the gradients of {} differ", layer_name(source.spec, layer->index()));
    }
  }

  if (world.rank() + 1 < world.size()) return;
  if (loss != expected_loss) throw Error("the losses add up to {}, but to {} by hand", loss, expected_loss);
  fmt::print("{}Loss {:.4f}, the same as by hand.\n", draw_text(simulate(schedule, uniform_costs(schedule))),
             ratio(loss, batch.targets()));
}

}  // namespace

int main() {
  try {
    World world;
    world.guard([&] { run(world); });
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "own_schedule: %s\n", error.what());
    return 1;
  }
}
