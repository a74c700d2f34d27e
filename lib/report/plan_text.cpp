#include "report/plan_text.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "base/strings.h"
#include "base/units.h"
#include "report/table.h"

namespace stagecoach {
namespace {

namespace {

std::string describe_codes(const Model& model) {
  const size_t count = model.sum_over_parameters(
      [](const Parameter& one) { return one.use.keeps_stored_codes() ? one.shape.elements() : 0; });
  return count == 0 ? ""
                    : fmt::format(", but {} in {}", format_count(count), to_string(model.spec().codes.value().coding));
}

}  // namespace

std::string describe_model(const ModelSource& source, const Model& model) {
  const ModelSpec& spec = source.spec;

  std::string text = fmt::format("Model        {}: {}, {} of width {}, {} parameters{}\n", source.name,
                                 spec.architecture, plural(spec.blocks, "block"), spec.width,
                                 format_count(model.own_parameters()), spec.tied ? ", tied embeddings" : "");
  if (const std::optional<LoraSettings>& lora = model.options().lora) {
    text += fmt::format("{}         rank {}, alpha {}{}, on {}{}: {} trained parameters; the rest frozen in {}{}\n",
                        lora->layout.dora ? "DoRA" : "LoRA", lora->rank, lora->alpha,
                        lora->layout.modules.empty() ? "" : " or as the adapter has each module",
                        !lora->targets.empty()    ? join(lora->targets, ", ")
                        : spec.mixture_blocks > 0 ? "the blocks' linear layers outside the experts"
                                                  : "every linear layer of the blocks",
                        lora->layout.saved.empty() ? "" : ", with " + plural(lora->layout.saved.size(), "whole tensor"),
                        format_count(model.trained_parameters()),
                        model.options().base_bits > 0      ? fmt::format("{} bits", model.options().base_bits)
                        : model.options().engines.integers ? "int8"
                                                           : std::string(to_string(model.options().frozen_dtype)),
                        describe_codes(model));
  }
  return text;
}

std::string describe_ranks(const ModelSpec& spec, const PlanRequest& request, const Plan& plan) {
  Table table({"rank", "threads", "busy", "weights", "optimizer", "activations", "peak memory", "budget", "holds"});
  for (size_t rank = 0; rank < plan.memory.size(); ++rank) {
    const RankMemory& memory = plan.memory[rank];
    table.add({std::to_string(rank), std::to_string(request.ranks[rank].threads),
               fmt::format("{:.0f}%", 100 * plan.busy[rank] / plan.operations),
               format_bytes(memory.weights + memory.packed), format_bytes(memory.gradients + memory.optimizer),
               format_bytes(memory.activations + memory.transfers), format_bytes(memory.total()),
               format_bytes(request.ranks[rank].budget_bytes), describe_holdings(spec, plan.layout, rank)});
  }
  return table.text();
}

}  // namespace

std::string describe_holdings(const ModelSpec& spec, const Layout& layout, size_t rank) {
  const std::vector<size_t> layers = layout.layers_on(rank);
  std::vector<std::string> runs;
  for (size_t first = 0, last = 0; first < layers.size(); first = ++last) {
    while (last + 1 < layers.size() && layers[last + 1] == layers[last] + 1) ++last;
    // A head that is all here goes by its one name.
    const size_t head = spec.layers() - 1;
    const bool whole = layers[first] <= head && layers[last] + 1 == head + layout.head_slices;
    const std::string from = layer_name(spec, layers[first], whole ? 1 : layout.head_slices);
    const std::string to = layer_name(spec, layers[last], whole ? 1 : layout.head_slices);
    runs.push_back(from == to ? from : fmt::format("{} to {}", from, to));
  }
  return join(runs, "; ");
}

std::string describe_plan(const ModelSource& source, const Model& model, const PlanRequest& request, const Plan& plan,
                          std::string_view sample_kind) {
  const StepSizes& sizes = request.sizes;
  const RecomputedLayers& recomputed = plan.layout.recomputed;
  const auto head = recomputed.end() - static_cast<std::ptrdiff_t>(plan.layout.head_slices);
  const auto of_head = static_cast<size_t>(std::count(head, recomputed.end(), true));
  std::string text = describe_model(source, model);
  text += fmt::format("Batch        {}{} of up to {} tokens, in microbatches of {}\n",
                      plural(sizes.batch_size, sample_kind),
                      sizes.drawn ? fmt::format(", each in {} sequences", sizes.sequences_per_sample) : "",
                      sizes.seq_len / (sizes.drawn ? sizes.sequences_per_sample : 1), sizes.microbatch_size);
  if (sizes.most_pieces() > 1) {
    text += fmt::format("Pieces       up to {} in a microbatch: one for each {} tokens, cut by equal work\n",
                        sizes.most_pieces(), sizes.pieces.tokens);
  }
  if (sizes.sharing) {
    text += fmt::format("Prefixes     shared, which leaves {:.1f}% of the tokens to compute\n",
                        100 * sizes.sharing->survey.computed_share);
  }
  text +=
      fmt::format("Schedule     {}{}\n", plan.schedule.name, plan.reason.empty() ? "" : " (auto: " + plan.reason + ")");
  text += fmt::format("Checkpoints  {}: {} of {} attention and MLP layers recomputed{}\n",
                      to_string(request.choices.checkpointing), std::count(recomputed.begin(), head, true),
                      2 * source.spec.blocks,
                      of_head > 0 ? fmt::format(", and {} of the head", plural(of_head, "slice")) : "");
  text += fmt::format("Partition    {} on {}{}, as planned:\n", plural(plan.layout.stages.size(), "stage"),
                      plural(request.ranks.size(), "rank"),
                      sizes.replicas > 1 ? fmt::format(", in each of {} replicas", sizes.replicas) : "");
  return text + describe_ranks(source.spec, request, plan);
}

std::optional<std::string> imbalance_warning(const PlanRequest& request, const Plan& plan) {
  constexpr double kBadlyBalanced = 1.25;
  const auto busiest = std::ranges::max_element(plan.busy);
  const double excess = *busiest / ratio(std::accumulate(plan.busy.begin(), plan.busy.end(), 0.0), plan.busy.size());
  if (excess < kBadlyBalanced) return std::nullopt;
  return fmt::format(
      "the partition is badly balanced: rank {} has {:.1f} times the mean work, and the others wait for it. {}",
      busiest - plan.busy.begin(), excess,
      request.choices.partition.empty() ? "Use fewer ranks to a pipeline, with more --threads or --replicas."
                                        : "Use --partition auto.");
}

}  // namespace stagecoach
