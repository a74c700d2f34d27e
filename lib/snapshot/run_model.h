#pragma once

#include "base/console.h"
#include "formats/adapter_base.h"
#include "formats/model_description.h"
#include "runtime/worker.h"
#include "snapshot/manifest.h"
#include "snapshot/save_settings.h"

namespace stagecoach {

/// What a run leaves when it ends: `--out`/model, and `--out`/adapter for LoRA.
class RunModel {
 public:
  /// `data` is null on all ranks but 0. The settings and the source must outlive it.
  RunModel(World& world, const SaveSettings& settings, const ModelSource& source, const Dataset* data,
           std::string_view task);

  /// The model's files, set to stop, chat and be asked as the data teaches.
  const ModelDescription& description() const { return description_; }

  /// For LoRA, on rank 0: notes the base as it is when it has just been loaded.
  void record_base() { base_ = AdapterBase::of(source_); }

  /// On every rank: gives the worker the weights of `step`, and publishes them. If their snapshot is lost, it returns
  /// false, and the worker keeps the last weights.
  bool publish(Worker& worker, size_t step, const RunState& state, const History& history, const ResumeCheck& check);

  /// On rank 0, after `publish`: says where the model is. If it could not be written, that is an `Error`, unless the
  /// run's model already has those weights.
  void conclude() const;

 private:
  /// Returns what is wrong with the snapshot of that step, if anything.
  std::string return_to(size_t step, Worker& worker, const RunState& state, const ResumeCheck& check);
  /// With snapshots the ranks share the folder, and each writes its own weights. Otherwise those stream to rank 0.
  void write(const Worker& worker, FunctionRef<std::string(bool adapter)> card) const;

  World& world_;
  Console console_;
  const SaveSettings& settings_;
  const ModelSource& source_;
  ModelDescription description_;
  AdapterBase base_;
  size_t step_ = 0;
  bool lora_ = false;
  std::string lost_;
};

}  // namespace stagecoach
