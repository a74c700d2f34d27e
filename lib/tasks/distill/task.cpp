#include <fmt/ranges.h>

#include "base/hash.h"
#include "base/version.h"
#include "comm/collectives.h"
#include "formats/adapter_base.h"
#include "kernels/cpu.h"
#include "runtime/shared_model.h"
#include "tasks/distill/teacher_pass.h"
#include "tasks/table.h"

namespace stagecoach {
namespace {

/// Distillation: learns a teacher's distribution at each target, or over a classifier's labels. The teacher runs once,
/// before the student is loaded, so the two are never in memory together.
class DistillTask final : public Task {
 public:
  std::string_view name() const override { return "distill"; }
  std::string_view asked_by() const override { return "teacher"; }
  bool has_frozen_model() const override { return true; }
  ModelUse use() const override { return teacher_.spec.classifies() ? ModelUse::kClassify : ModelUse::kGenerate; }
  std::string_view method() const override { return "by distillation from a teacher"; }

  std::string_view remembered_name() const override {
    return use() == ModelUse::kClassify ? to_string(use()) : has_examples_ ? "examples" : "text";
  }

  TaskRecipe recipe(const RecipeInputs& inputs) const override {
    return use() == ModelUse::kClassify ? classifier_recipe(inputs) : next_token_recipe(inputs);
  }

  std::vector<TaskOption> options() override {
    return {{{"teacher",
              "DIR|HUB_ID",
              "Learn this model's probabilities, and not the data's tokens or labels. It needs the student's "
              "vocabulary, unless it is a classifier, whose texts need no labels.",
              [this](Arg a) { teacher_name_ = a.text(); },
              {.across_ranks = AcrossRanks::kOwnPath}},
             [this] { return "xxh3:" + to_hex(teacher_hash()); }},
            {{"teacher-top-k", "N", "Keep so many of the teacher's likeliest tokens for each target. Default: 64.",
              [this](Arg a) { top_k_ = a.count(1, 1 << 20); }},
             [this] { return std::to_string(top_k_); },
             "--teacher"}};
  }

  void set_up(const TaskSetup& setup) override {
    teacher_ = at_place("--teacher", [&] { return setup.find_model(teacher_name_); });
    if (teacher_.weights_folder.empty()) {
      throw InputError("--teacher {} has no weights, and so nothing to teach.", teacher_name_);
    }
    if (teacher_.answering_use() == ModelUse::kGenerate &&
        (teacher_.spec.encoder || teacher_.own_use == ModelUse::kEmbed)) {
      throw InputError("--teacher {} neither writes text nor classifies it. Train it as a classifier first.",
                       teacher_name_);
    }
    teacher_.use_for(teacher_.answering_use());
    if (setup.data.use && setup.data.use != use()) {
      throw InputError("--task {} contradicts --teacher, which is a model to {}.", to_string(*setup.data.use),
                       to_string(use()));
    }
    if (use() == ModelUse::kGenerate && setup.model.spec.encoder) {
      throw InputError("{} is an encoder, so its --teacher must be a classifier.", setup.model.name);
    }
    student_vocabulary_ = setup.model.spec.vocab_size;
    teaching_ = use() == ModelUse::kClassify ? teach_labels(teacher_, setup) : teach_tokens(teacher_, top_k_, setup);
  }

  std::string describe_objective() const override {
    return fmt::format("the KL divergence from {}, {}", teacher_name_, teaching_->describe_loss());
  }

  std::unique_ptr<Dataset> open(const DataOptions& options, const Threads& threads) override {
    std::unique_ptr<Dataset> dataset = teaching_->open(options, threads);
    has_examples_ = has_examples_ || dataset->summary().examples;
    return dataset;
  }

  size_t held_bytes(size_t sequences, size_t steps) const override {
    return sequences * sizeof(size_t) + steps * (sizeof(Metric) + 16);
  }
  size_t bytes_per_token() const override { return teaching_->bytes_per_token(); }

  void precede(const Prelude& run) override {
    require_same_model(run.world, teacher_);
    const auto open_notes = [&](const SharedData& data, std::string_view name) -> std::unique_ptr<TeacherNotes> {
      if (!data.dataset) return nullptr;
      if (run.cache_folder.empty()) return std::make_unique<TeacherNotes>(fs::path(), "", data.samples);
      make_folder(run.cache_folder);
      const Engines& engines = run.survey.engines;
      const std::string key =
          fmt::format("{} {} {} {} {} {} {} {} {} {} {}", version(), teacher_hash(), data.dataset->fingerprint(),
                      top_k_, student_vocabulary_, run.base_bits, to_string(engines.precision()),
                      to_string(engines.floats), to_string(engines.small), simd_name(), blas_kernel_name());
      return std::make_unique<TeacherNotes>(run.cache_folder / name, key, data.samples);
    };
    training_ = open_notes(run.training, "training.teacher");
    validation_ = open_notes(run.validation, "validation.teacher");
    // A new head is started from samples in an order of its own.
    const size_t count = use() == ModelUse::kClassify ? run.training.samples : run.samples_used;
    taught_ = run_teacher(run, *teaching_,
                          std::array{Homework{run.validation, {}, run.validation.samples, validation_.get()},
                                     Homework{run.training, run.order, count, training_.get()}});
  }

  void prepare(const Preparation& run) override {
    if (!run.needs_head || !taught_) return;
    teaching_->start_head(run, [&](const Batch& batch) { return words_of(run.world, run.training, batch); });
  }

  const Objective& objective(World& world, const SharedData& data, const Batch& batch) override {
    return teaching_->objective(world, batch, [&] { return words_of(world, data, batch); });
  }

  Metrics metrics(World& /*world*/) override { return teaching_->metrics(); }

 private:
  /// Of all its weights, and of the config keys that decide what it computes.
  std::uint64_t teacher_hash() {
    if (!teacher_hash_) {
      const AdapterBase model = AdapterBase::of(teacher_);
      teacher_hash_ = hash_text(fmt::format("{} {}", model.weights, model.config));
    }
    return *teacher_hash_;
  }

  std::vector<float> words_of(World& world, const SharedData& data, const Batch& batch) const {
    std::vector<float> words;
    if (world.is_root()) words = (data.held_out ? validation_ : training_)->read(batch.sample_indices);
    broadcast_list(world, words, {"the teacher's answers"});
    return words;
  }

  std::string teacher_name_;
  size_t top_k_ = 64;
  size_t student_vocabulary_ = 0;
  ModelSource teacher_;
  std::optional<std::uint64_t> teacher_hash_;
  std::unique_ptr<Teaching> teaching_;
  bool has_examples_ = false;
  /// On rank 0.
  std::unique_ptr<TeacherNotes> training_;
  std::unique_ptr<TeacherNotes> validation_;
  bool taught_ = false;
};

}  // namespace

std::unique_ptr<Task> make_distill_task() { return std::make_unique<DistillTask>(); }

}  // namespace stagecoach
