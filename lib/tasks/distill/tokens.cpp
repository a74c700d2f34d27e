// A teacher that writes text. For each target it gives the ids of its likeliest tokens, their probabilities, and the
// sum of the others'.

#include <bit>
#include <cmath>
#include <map>
#include <numeric>

#include "base/strings.h"
#include "base/units.h"
#include "comm/collectives.h"
#include "kernels/rows.h"
#include "runtime/decoding/cache_room.h"
#include "runtime/decoding/decoding_model.h"
#include "tasks/distill/teacher.h"
#include "text/tokenizer.h"

namespace stagecoach {
namespace {

/// Their logits are held at once.
constexpr size_t kRowsAtOnce = 64;

size_t words_of_target(size_t top_k) { return 2 * top_k + 1; }

/// Only the first `known` tokens may be listed, since the student's table may have less padding.
void note_likeliest(std::span<const float> logits, size_t known, std::span<float> words) {
  std::vector<float> weights(logits.size());
  if (!std::isfinite(softmax_weights(logits, 1, weights))) {
    throw InputError("the output of --teacher is not a number, so its weights are damaged.");
  }
  const size_t top_k = words.size() / 2;
  std::vector<size_t> ids(known);
  std::iota(ids.begin(), ids.end(), 0);
  std::ranges::partial_sort(ids, ids.begin() + static_cast<std::ptrdiff_t>(top_k),
                            [&](size_t a, size_t b) { return logits[a] != logits[b] ? logits[a] > logits[b] : a < b; });
  ids.resize(top_k);
  std::ranges::sort(ids);

  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  for (size_t place = 0; place < top_k; ++place) {
    words[place] = std::bit_cast<float>(static_cast<Token>(ids[place]));
    words[top_k + place] = static_cast<float>(std::exchange(weights[ids[place]], 0.0F) / total);
  }
  words.back() = static_cast<float>(std::accumulate(weights.begin(), weights.end(), 0.0) / total);
}

class TokenTeacher final : public LoadedTeacher {
 public:
  TokenTeacher(const Prelude& run, const ModelSource& source, size_t top_k, size_t known, DecodingRequest request)
      : top_k_(top_k),
        known_(known),
        model_(run.world, run.survey, source, request),
        generator_(model_.stages(), kPiece) {
    if (const std::string spread = model_.describe(); !spread.empty()) run.console.note(spread);
    room_ = CacheRoom(run.world, model_.stages(), generator_, model_.free_bytes());
    if (run.world.is_root()) room_.require(request.longest, "the longest sample of --teacher", "--seq-len");
  }

  Mesh mesh() const override { return model_.mesh(); }

  std::vector<std::vector<float>> judge(std::span<const Sample> samples) override {
    if (!model_.stages().leads()) {
      generator_.pause();
      return {};
    }
    std::vector<std::vector<float>> words(samples.size());
    for (size_t first = 0, end = 0; first < samples.size(); first = end) {
      double taken = room_.share_of(samples[end++].tokens.size());
      while (end < samples.size() && (taken += room_.share_of(samples[end].tokens.size())) <= 1) ++end;
      judge_together(samples.subspan(first, end - first), std::span(words).subspan(first));
    }
    generator_.pause();
    return words;
  }

 private:
  /// Longer pieces make attention faster, and shorter ones let more of a common start be shared.
  static constexpr size_t kPiece = 32;

  void judge_together(std::span<const Sample> samples, std::span<std::vector<float>> words) {
    std::vector<Generator::Sequence> sequences;
    std::map<Generator::Sequence, size_t> indices;
    size_t left = 0;
    for (const Sample& sample : samples) {
      const auto first = std::ranges::find_if(sample.labels, [](Token label) { return label != kNoTarget; });
      const auto wanted = static_cast<size_t>(sample.labels.end() - first);
      sequences.push_back(generator_.open());
      indices[sequences.back()] = sequences.size() - 1;
      generator_.append(sequences.back(), sample.tokens, wanted);
      left += wanted;
    }
    generator_.share_starts(sequences);

    while (left > 0) {
      const Generator::Rows rows = generator_.next_rows();
      left -= rows.places.size();
      // A sequence's rows come in order. Those between two turns' targets are of no use.
      std::vector<Token> targets;
      std::vector<std::span<float>> notes;
      for (size_t row = 0; row < rows.places.size(); ++row) {
        const size_t index = indices[rows.places[row].sequence];
        if (samples[index].labels[rows.places[row].position] == kNoTarget) continue;
        if (words[index].empty()) words[index].reserve(samples[index].targets() * words_of_target(top_k_));
        words[index].resize(words[index].size() + words_of_target(top_k_));
        notes.push_back(std::span(words[index]).last(words_of_target(top_k_)));
        targets.push_back(static_cast<Token>(row));
      }
      note_rows(rows.hidden.matrix(), targets, notes);
    }
    for (const Generator::Sequence sequence : sequences) generator_.close(sequence);
  }

  void note_rows(ConstMatrix hidden, std::span<const Token> rows, std::span<const std::span<float>> notes) {
    const Workspace& workspace = model_.stages().workspace();
    for (size_t first = 0; first < rows.size(); first += kRowsAtOnce) {
      Tensor picked = workspace.floats(run_from(first, kRowsAtOnce, rows.size()).size(), hidden.cols);
      gather_rows(workspace.threads, hidden, rows.subspan(first, picked.rows()), picked.matrix());
      const Tensor logits = generator_.logits(picked.matrix());
      workspace.threads.for_each(picked.rows(), [&](size_t row, size_t) {
        note_likeliest({logits.matrix().row(row), logits.cols()}, known_, notes[first + row]);
      });
    }
  }

  size_t top_k_;
  size_t known_;
  DecodingModel model_;
  Generator generator_;
  CacheRoom room_;
};

/// The mean over the targets of KL(teacher || student).
class DivergenceObjective final : public NextTokenObjective {
 public:
  /// `places` has each target's place among the batch's tokens, in ascending order.
  DivergenceObjective(const Batch& batch, std::vector<size_t> places, std::vector<float> words, size_t top_k)
      : offsets_(batch.offsets), places_(std::move(places)), words_(std::move(words)), ids_(places_.size() * top_k) {
    for (size_t target = 0; target < places_.size(); ++target) {
      const auto own = std::span(words_).subspan(target * words_of_target(top_k), words_of_target(top_k));
      const auto ids = std::span(ids_).subspan(target * top_k, top_k);
      std::ranges::transform(own.first(top_k), ids.begin(), [](float word) { return std::bit_cast<Token>(word); });
      labels_.push_back({ids, own.subspan(top_k, top_k), own.back()});
    }
  }

  const SoftLabel* soft_label(size_t sequence, size_t position) const override {
    return &labels_[static_cast<size_t>(std::ranges::lower_bound(places_, offsets_[sequence] + position) -
                                        places_.begin())];
  }

 private:
  std::vector<size_t> offsets_;
  std::vector<size_t> places_;
  std::vector<float> words_;
  std::vector<Token> ids_;
  std::vector<SoftLabel> labels_;
};

class TokenTeaching final : public Teaching {
 public:
  TokenTeaching(const ModelSource& teacher, size_t top_k, size_t known)
      : teacher_(teacher), top_k_(std::min(top_k, known - 1)), known_(known) {}

  std::unique_ptr<Dataset> open(const DataOptions& options, const Threads& threads) override {
    std::unique_ptr<Dataset> dataset = open_dataset(options, threads);
    const DataSummary& summary = dataset->summary();
    if (summary.preferences) {
      throw InputError("--teacher takes text or examples, but {} holds preferences.", options.flag);
    }
    if (const size_t positions = generation_positions(teacher_); summary.longest_sample > positions) {
      throw InputError("{} has a sequence of {} tokens, but --teacher can take {}. Give --seq-len {}.", options.flag,
                       summary.longest_sample, positions, positions);
    }
    return dataset;
  }

  size_t bytes_per_token() const override {
    return float_bytes(1, words_of_target(top_k_) + top_k_) + sizeof(size_t) + 3 * sizeof(SoftLabel);
  }

  std::string describe_loss() const override {
    return fmt::format("over its {} likeliest tokens and the rest", top_k_);
  }

  size_t words_for(const Sample& sample) const override { return sample.targets() * words_of_target(top_k_); }

  std::unique_ptr<LoadedTeacher> load(const Prelude& run, size_t longest, size_t held_bytes) const override {
    const size_t logits =
        float_bytes(kRowsAtOnce + 3 * run.survey.ranks[run.world.rank()].threads, teacher_.spec.vocab_size);
    return std::make_unique<TokenTeacher>(
        run, teacher_, top_k_, known_,
        DecodingRequest{.base_bits = run.base_bits, .longest = longest, .held_bytes = held_bytes + logits});
  }

  const Objective& objective(World& world, const Batch& batch, FunctionRef<std::vector<float>()> read_words) override {
    // The plan has room for one batch's numbers.
    objective_.reset();
    std::vector<size_t> places;
    for (size_t place = 0; place < batch.labels.size() && world.is_root(); ++place) {
      if (batch.labels[place] != kNoTarget) places.push_back(place);
    }
    broadcast_list(world, places, {"the next batch"});
    return objective_.emplace(batch, std::move(places), read_words(), top_k_);
  }

 private:
  const ModelSource& teacher_;
  size_t top_k_;
  size_t known_;
  std::optional<DivergenceObjective> objective_;
};

/// Tables may differ in their padding, but each id must be the same token in both.
void require_same_vocabulary(const ModelSource& teacher, const ModelSource& student) {
  const Tokenizer theirs = Tokenizer::load(teacher.folder, teacher.spec.vocab_size);
  const Tokenizer ours = Tokenizer::load(student.folder, student.spec.vocab_size);
  const auto text_of = [](const Tokenizer& tokenizer, const ModelSource& source, size_t id) {
    return id < source.spec.vocab_size ? tokenizer.decode(static_cast<Token>(id)) : "";
  };
  for (size_t id = 0; id < std::max(teacher.spec.vocab_size, student.spec.vocab_size); ++id) {
    if (text_of(theirs, teacher, id) == text_of(ours, student, id)) continue;
    throw InputError(
        "--teacher {0} has another vocabulary than {1}: they differ at token {2}. Let it write the answers instead, "
        "with `stagecoach generate --model {3} --data FILE --out answers.jsonl`, and then train with --data "
        "answers.jsonl.",
        teacher.name, student.name, id, shell_quote(teacher.name));
  }
}

}  // namespace

std::unique_ptr<Teaching> teach_tokens(const ModelSource& teacher, size_t top_k, const TaskSetup& setup) {
  require_same_vocabulary(teacher, setup.model);
  return std::make_unique<TokenTeaching>(teacher, top_k,
                                         std::min(teacher.spec.vocab_size, setup.model.spec.vocab_size));
}

}  // namespace stagecoach
