#include "tasks/distill/teacher_pass.h"

#include "base/progress_bar.h"
#include "base/units.h"
#include "comm/collectives.h"

namespace stagecoach {
namespace {

constexpr Purpose kTeacherPurpose{"the teacher's samples"};

/// Enough to fill a rank's products, and little enough that a stop does not wait long.
constexpr size_t kRoundTokensOfRank = 4096;

/// On rank 0: the samples that some notes lack, one after another.
class MissingSamples {
 public:
  MissingSamples(const Homework& homework, const Teaching& teaching)
      : homework_(homework),
        teaching_(teaching),
        sampler_(*homework.data.dataset, homework.order.shuffle, homework.order.seed) {}

  /// Returns its index.
  std::optional<size_t> next(Sample& sample) {
    while (position_ < homework_.count) {
      const size_t index = sampler_.sample_at(position_++);
      homework_.data.dataset->read(index, sample);
      sample = teaching_.for_teacher(std::move(sample));
      if (!homework_.notes->has(index, sample)) return index;
    }
    return std::nullopt;
  }

 private:
  const Homework& homework_;
  const Teaching& teaching_;
  Sampler sampler_;
  size_t position_ = 0;
};

struct MissingWork {
  size_t samples = 0;
  size_t longest = 0;
  size_t bytes = 0;
  /// The most that the teacher gives for each token of a sample.
  size_t token_bytes = 0;
};

MissingWork survey_missing(const Teaching& teaching, std::span<const Homework> all) {
  MissingWork work;
  Sample sample;
  for (const Homework& homework : all) {
    if (!homework.notes) continue;
    for (MissingSamples missing(homework, teaching); missing.next(sample); ++work.samples) {
      const size_t bytes = float_bytes(1, teaching.words_for(sample));
      work.longest = std::max(work.longest, sample.tokens.size());
      work.bytes += bytes;
      work.token_bytes = std::max(work.token_bytes, ceil_div(bytes, sample.tokens.size()));
    }
  }
  return work;
}

void require_disk_for(size_t bytes, const fs::path& folder, bool temporary) {
  if (const size_t free = fs::space(folder).available; bytes > free) {
    throw InputError("the teacher's answers take {}, but {} has {} free. Lower --teacher-top-k, or name another {}.",
                     format_bytes(bytes), folder.string(), format_bytes(free), temporary ? "TMPDIR" : "--out");
  }
}

/// This replica's share of the samples that rank 0 has.
std::vector<Sample> deal_samples(World& world, const Mesh& mesh, std::span<const Sample> all) {
  std::vector<size_t> lengths;
  std::vector<Token> ids;
  for (const Sample& sample : all) {
    lengths.push_back(sample.tokens.size());
    for (const std::vector<Token>* list : {&sample.tokens, &sample.labels}) {
      ids.insert(ids.end(), list->begin(), list->end());
    }
  }
  broadcast_list(world, lengths, kTeacherPurpose);
  broadcast_list(world, ids, kTeacherPurpose);

  std::vector<Sample> mine;
  const Token* at = ids.data();
  for (size_t index = 0; index < lengths.size(); at += 2 * lengths[index++]) {
    if (index % mesh.replicas() != mesh.replica_of(world.rank())) continue;
    mine.push_back({{at, at + lengths[index]}, {at + lengths[index], at + 2 * lengths[index]}});
  }
  return mine;
}

/// Returns how many samples the round had.
size_t judge_round(World& world, const Teaching& teaching, LoadedTeacher& teacher, MissingSamples* missing,
                   TeacherNotes* notes) {
  std::vector<Sample> samples;
  std::vector<size_t> indices;
  Sample sample;
  for (size_t tokens = 0; missing && tokens < kRoundTokensOfRank * world.size(); tokens += sample.tokens.size()) {
    const std::optional<size_t> index = missing->next(sample);
    if (!index) break;
    indices.push_back(*index);
    samples.push_back(sample);
  }
  size_t count = samples.size();
  broadcast(world, count, kTeacherPurpose);
  if (count == 0) return 0;

  const Mesh mesh = teacher.mesh();
  std::vector<float> mine;
  for (const std::vector<float>& words : teacher.judge(deal_samples(world, mesh, samples))) {
    mine.insert(mine.end(), words.begin(), words.end());
  }
  const std::vector<std::vector<float>> all = gather_lists(world, std::move(mine), kTeacherPurpose);
  for (size_t rank = 0; rank < all.size(); ++rank) {
    std::span<const float> rest = all[rank];
    for (size_t place = mesh.replica_of(rank); !rest.empty(); place += mesh.replicas()) {
      const size_t words = teaching.words_for(samples[place]);
      notes->add(indices[place], samples[place], std::exchange(rest, rest.subspan(words)).first(words));
    }
  }
  return count;
}

}  // namespace

bool run_teacher(const Prelude& run, const Teaching& teaching, std::span<const Homework> all) {
  MissingWork work = survey_missing(teaching, all);
  broadcast(run.world, work, kTeacherPurpose);
  if (work.samples == 0) return true;
  if (run.world.is_root()) require_disk_for(work.bytes, all.back().notes->folder(), run.cache_folder.empty());
  run.console.say("Running the teacher on {}, for {} on disk", plural(work.samples, "sample"),
                  format_bytes(work.bytes));

  // A round is held as samples, as their numbers, and on its way to rank 0.
  const size_t round_tokens = kRoundTokensOfRank * run.world.size() + work.longest;
  const size_t held_bytes = 3 * round_tokens * (2 * sizeof(Token) + work.token_bytes);
  const std::unique_ptr<LoadedTeacher> teacher = teaching.load(run, work.longest, held_bytes);
  ProgressBar progress(run.console, "teacher", 0, work.samples);
  size_t done = 0;
  for (const Homework& homework : all) {
    std::optional<MissingSamples> missing;
    if (homework.notes) missing.emplace(homework, teaching);
    for (size_t count = 1; count > 0 && done < work.samples && !run.stops();) {
      count = judge_round(run.world, teaching, *teacher, missing ? &*missing : nullptr, homework.notes);
      if (count > 0) progress.reach(done += count);
    }
    if (homework.notes) homework.notes->sync();
  }
  return done == work.samples;
}

}  // namespace stagecoach
