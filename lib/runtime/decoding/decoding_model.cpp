#include "runtime/decoding/decoding_model.h"

#include "base/error.h"
#include "base/machine.h"
#include "base/units.h"
#include "comm/collectives.h"

namespace stagecoach {
namespace {

size_t unused_bytes(size_t budget_bytes, const DecodingRequest& request) {
  // For the pool's last huge page, and the heap's growth.
  constexpr size_t kSlackBytes = 4 * kMiB;
  return budget_bytes - std::min(budget_bytes, resident_bytes() + request.held_bytes + kSlackBytes);
}

ModelHosting hosting_of(World& world, const HostSurvey& survey, const DecodingRequest& request) {
  const RankResources& mine = survey.ranks[world.rank()];
  return {mine.threads, survey.engines, request.base_bits, mine.budget_bytes};
}

DecodingPlan plan_over_ranks(World& world, const HostSurvey& survey, const ModelSource& source,
                             const DecodingRequest& request) {
  constexpr Purpose kPurpose{"the free memory"};
  const ModelHosting hosting = hosting_of(world, survey, request);
  const Model outline(source.spec, hosting.options(source));
  std::vector<size_t> free_bytes;
  gather(world, unused_bytes(hosting.budget_bytes, request), free_bytes, kPurpose);
  broadcast_list(world, free_bytes, kPurpose);

  DecodingPlan plan = plan_decoding(outline, free_bytes, request.longest, request.replicas);
  if (plan.fits()) return plan;
  // Rank 0 ends the job.
  if (!world.is_root()) barrier(world, {"the end of the checks"});
  const size_t weights = outline.sum_over_parameters([](const Parameter& one) { return one.held_bytes(); });
  throw InputError(
      "{} takes {}, and with a KV cache of {} it does not fit {} with a --memory-budget of {}. Raise that, add ranks "
      "on more hosts, or lower --max-tokens.{}",
      source.name, format_bytes(weights), plural(request.longest, "token"), plural(plan.mesh.positions(), "rank"),
      format_bytes(hosting.budget_bytes), request.base_bits == 4 ? "" : " --base-bits 4 makes it smaller.");
}

bool is_idle(World& world, const DecodingRequest& request, const DecodingPlan& plan) {
  return request.one_copy && plan.mesh.replica_of(world.rank()) > 0;
}

ModelHosting own_share(World& world, const HostSurvey& survey, const DecodingRequest& request,
                       const DecodingPlan& plan) {
  ModelHosting hosting = hosting_of(world, survey, request);
  const std::vector<size_t> layers = plan.layout.layers_on(plan.mesh.position_of(world.rank()));
  hosting.layers = is_idle(world, request, plan) ? Range() : Range{layers.front(), layers.back() + 1};
  return hosting;
}

}  // namespace

DecodingModel::DecodingModel(World& world, const HostSurvey& survey, const ModelSource& source,
                             const DecodingRequest& request)
    : plan_(plan_over_ranks(world, survey, source, request)),
      hosted_(source, own_share(world, survey, request, plan_), request.seed),
      stages_(world, hosted_.model, plan_.layout, mesh().rank_at(mesh().replica_of(world.rank()), 0),
              hosted_.workspace()) {
  if (is_idle(world, request, plan_)) return;
  hosted_.activations.set_resident_limit(free_bytes_.emplace(unused_bytes(hosted_.budget_bytes, request)));
}

std::string DecodingModel::describe() const {
  if (mesh().positions() == 1) return "";
  return fmt::format("{} is split over {} ranks, in {}.", hosted_.source.name, mesh().positions(),
                     plural(mesh().replicas(), "pipeline"));
}

}  // namespace stagecoach
