#include "snapshot/run_model.h"

#include "base/publish.h"
#include "comm/collectives.h"
#include "formats/card_file.h"
#include "formats/model_folder.h"
#include "hub/file_names.h"
#include "snapshot/model_card.h"
#include "snapshot/resume.h"
#include "snapshot/run_folder.h"
#include "snapshot/shared_weights.h"
#include "snapshot/snapshot_folder.h"

namespace stagecoach {

namespace {

constexpr Purpose kExporting{"the weights to export"};

/// `--save-dtype`, unless that cannot hold the weights. A refusal here could cost a whole run.
Dtype dtype_to_save(World& world, const Console& console, const Worker& worker, Dtype wanted) {
  if (wanted != Dtype::kF16) return wanted;
  const WeightStream stream{.dtype = wanted};
  std::vector<size_t> too_large;
  for (const Layer* layer : worker.layers()) {
    stream.write(*layer, worker.workspace(), [&](std::span<const std::byte> piece) {
      if (has_overflow(stream, piece)) too_large = {layer->index()};
    });
  }
  for (const std::vector<size_t>& layers : exchange_lists(world, too_large, kExporting)) {
    if (layers.empty()) continue;
    console.warn(overflow_message(worker.model().spec(), layers.front()) + ", so the model is saved as f32.");
    return Dtype::kF32;
  }
  return wanted;
}

}  // namespace

RunModel::RunModel(World& world, const SaveSettings& settings, const ModelSource& source, const Dataset* data,
                   std::string_view task)
    : world_(world), console_(world.is_root()), settings_(settings), source_(source), description_(source) {
  if (!data) return;
  const DataSummary& summary = data->summary();
  if (summary.stop_token) description_.stop_at(*summary.stop_token);
  description_.set_chat_template(summary.replacing_template);
  Framing framing = summary.framing;
  framing.task = task;
  description_.set_framing(std::move(framing));
}

bool RunModel::publish(Worker& worker, size_t step, const RunState& state, const History& history,
                       const ResumeCheck& check) {
  step_ = step;
  lora_ = worker.model().options().lora.has_value();
  lost_ = return_to(step, worker, state, check);
  if (lost_.empty()) write(worker, [&](bool adapter) { return model_card(state, history, step, adapter); });
  return lost_.empty();
}

std::string RunModel::return_to(size_t step, Worker& worker, const RunState& state, const ResumeCheck& check) {
  const size_t last = state.progress.step;
  if (step == last) return "";
  if (step == 0) {
    console_.warn("no validation was better than the one before training, so --keep-best saves the starting weights.");
  }
  // A new head has its first weights from the data, so only the snapshot has those.
  if (step == 0 && !source_.fresh_head) {
    worker.reload(source_, state.seed);
    return "";
  }
  std::string problem = load_snapshot(world_, settings_.out, step, check, worker);
  if (problem.empty()) return "";
  // The reports then give the hash of some step's weights.
  if (const std::string also = load_snapshot(world_, settings_.out, last, check, worker); !also.empty()) {
    throw Error("{}", also);
  }
  return problem;
}

void RunModel::conclude() const {
  const fs::path& run = settings_.out;
  if (!lost_.empty() && step_in_card(run / "model") == step_) {
    return console_.warn(
        fmt::format("the snapshot of step {}, the best, is lost ({}). {} has its weights, and stays as it is.", step_,
                    lost_, (run / "model").string()));
  }
  if (!lost_.empty()) {
    set_run_status(run, RunStatus::kFailed);
    throw Error("no model is written: {}", lost_best_message(run, step_, lost_));
  }
  if (settings_.keep_best) console_.say("The saved weights are those of step {}.", step_);
  console_.say("The model is in {}", (run / "model").string());
  if (lora_) console_.say("The adapter alone is in {}", (run / "adapter").string());
  if (!source_.weights || source_.weights->matrix_dtype() == Dtype::kF32 || settings_.dtype) return;
  console_.say("The model is float32, and so twice the size of its base. --save-dtype bf16 halves it{}.",
               settings_.snapshots() ? ", also now, with --resume" : "");
}

void RunModel::write(const Worker& worker, FunctionRef<std::string(bool adapter)> card) const {
  const Model& model = worker.model();
  const WeightStream weights{.dtype = dtype_to_save(world_, console_, worker, settings_.model_dtype())};
  const bool shared = world_.size() > 1 && settings_.snapshots();
  if (!world_.is_root()) {
    const auto send = [&](const WeightStream& stream) {
      for (const Layer* layer : worker.layers()) {
        stream.write(*layer, worker.workspace(), [&](std::span<const std::byte> piece) {
          world_.wait(world_.send(piece, 0, kCollectiveTag, kExporting));
        });
      }
    };
    if (worker.replica() == 0 && lora_) send({.adapter = true});
    for (const WeightStream& module : WeightStream::of_modules(model.spec(), weights.dtype)) {
      if (worker.replica() == 0) send(module);
    }
    if (worker.replica() == 0 && !shared) send(weights);
    if (shared) write_weights_together(world_, worker, weights, "", {});
    return;
  }

  const auto write_layer = [&](Layer& layer, const WeightStream& stream, ByteSink sink) {
    const size_t owner = worker.layout().rank_of_layer(layer.index());
    if (owner == 0) return stream.write(layer, worker.workspace(), sink);
    for (const size_t size : stream.piece_sizes(layer)) {
      Tensor buffer = worker.workspace().floats(1, ceil_div(size, sizeof(float)));
      pass_bytes(world_, owner, 0, buffer.bytes().first(size), kExporting);
      sink(buffer.bytes().first(size));
    }
  };
  const auto publish_one = [&](bool adapter, FunctionRef<void(const fs::path&)> write_files) {
    const fs::path target = settings_.out / (adapter ? "adapter" : "model");
    console_.warn_of(publish_folder(
        target, adapter ? kAdapterConfigFile : kConfigFile, IfTaken::kReplace, [&](const fs::path& folder) {
          write_files(folder);
          publish_file(folder / (is_foreign(target, kCardFile) ? kSecondCardFile : kCardFile), card(adapter));
        }));
  };
  if (lora_) {
    publish_one(true, [&](const fs::path& folder) {
      write_adapter(folder, settings_.out / "adapter", model, base_, write_layer);
      description_.write_companions(folder);
    });
  }
  publish_one(false, [&](const fs::path& folder) {
    if (!shared) return write_model(folder, model, description_, weights.dtype, write_layer);
    write_dense_modules(folder, model, weights.dtype, write_layer);
    write_weights_together(world_, worker, weights, folder / kWeightsFile, description_.passed());
    description_.write(folder, weights.dtype);
  });
}

}  // namespace stagecoach
