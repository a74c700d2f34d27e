#include "infer/answer_file.h"

#include <utility>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/json.h"
#include "base/units.h"
#include "infer/answer_format.h"
#include "infer/answer_record.h"
#include "infer/bulk_job.h"
#include "infer/classifier.h"

namespace stagecoach {
namespace {

/// Before anything is loaded.
void check_answer_path(const AnswerOutput& output) {
  const fs::path& out = output.path;
  for (const char* other : {".tsv", ".xlsx", ".parquet", ".arrow", ".feather", ".gz", ".zst"}) {
    if (extension_of(out) == other) {
      throw InputError("--out {} would hold plain JSON Lines. Name it .jsonl or .csv.", out.string());
    }
  }
  require_writable(out, "--out");
  if (!output.resume && fs::is_regular_file(out) && fs::file_size(out) > 0) {
    throw InputError("--out {} is not empty. Add --resume to go on after its last line, or name another file.",
                     out.string());
  }
}

/// Passes over the records that `out` has whole, and removes a last one that a kill cut short.
size_t keep_finished_lines(const fs::path& out, const AnswerFormat& format, size_t samples, BulkJob& job) {
  size_t lines = 0;
  size_t line_bytes = 0;
  size_t whole_bytes = 0;
  const auto next_start = [&] {
    const std::optional<Question>& next = job.next();
    return next ? std::optional((lines == 0 ? format.header() : "") + format.start(*next)) : std::nullopt;
  };
  std::optional<std::string> start = next_start();
  size_t bytes = 0;
  size_t quotes = 0;
  for_each_piece_of(out, [&](std::span<const std::byte> piece) {
    for (const std::byte next : piece) {
      const auto byte = static_cast<char>(next);
      if (!start || (bytes < start->size() && byte != (*start)[bytes])) {
        throw InputError("--resume: line {} of {} is not that record of --data. Name another --out.", lines + 1,
                         out.string());
      }
      quotes += byte == '"' ? 1 : 0;
      if (++bytes <= start->size() || byte != '\n' || !format.breaks_after(quotes)) continue;
      line_bytes += std::exchange(bytes, 0);
      if (++lines % samples == 0) {
        whole_bytes = line_bytes;
        job.skip();
      }
      start = next_start();
    }
  });
  fs::resize_file(out, whole_bytes);
  return lines - lines % samples;
}

/// The file of `--out`. Lines that it has without a record of their kind are answered again, and must come out the
/// same.
class AnswerFile {
 public:
  AnswerFile(const Console& console, const InferenceSettings& settings, const GenerationSettings& generation,
             const AnswerOutput& output, const AnswerFormat& format, BulkJob& job)
      : file_(File::open_to_append(output.path)), header_(format.header()) {
    if (!fs::is_regular_file(output.path)) return;
    lock_ = File::try_lock(output.path);
    if (!lock_) throw InputError("--out {} is being written by another job.", output.path.string());
    const AnswerRecord& record = record_.emplace(job, settings, generation, output.path);
    if (file_.size() > 0 && record.matches_saved()) {
      const size_t kept = keep_finished_lines(output.path, format, generation.samples, job);
      console.note(fmt::format("Keeping the {} in {}", plural(kept, "answer"), output.path.string()));
    } else if (file_.size() > 0) {
      console.note(fmt::format("Nothing records what made {}, so its answers are checked by giving them again.",
                               output.path.string()));
      unchecked_ = {0, file_.size()};
    }
    if (file_.size() > unchecked_.size()) header_.clear();
  }

  void add(const std::string& record) {
    const std::string whole = std::exchange(header_, "") + record;
    const std::string_view line = whole;
    ++lines_;
    std::string held(std::min(line.size(), unchecked_.size()), '\0');
    if (!held.empty()) file_.read(unchecked_.begin, std::as_writable_bytes(std::span(held)));
    if (!line.starts_with(held)) refuse_line(lines_);
    unchecked_.begin += held.size();

    file_.append(line.substr(held.size()));
  }

  void sync() {
    if (!record_ || unchecked_.size() > 0) return;
    file_.sync();
    record_->save(file_);
  }

  void finish() const {
    if (unchecked_.size() > 0) refuse_line(lines_ + 1);
  }

 private:
  [[noreturn]] void refuse_line(size_t number) const {
    throw InputError(
        "--resume: line {} of {} is not that record of --data, as this model and these options answer it. Name another "
        "--out.",
        number, file_.path().string());
  }

  File file_;
  /// Until it has been written.
  std::string header_;
  std::optional<File> lock_;
  /// Only for a regular file.
  std::optional<AnswerRecord> record_;
  Range unchecked_;
  size_t lines_ = 0;
};

}  // namespace

void answer_file(World& world, const InferenceSettings& settings, const GenerationSettings& generation,
                 const AnswerOutput& output, FunctionRef<void(std::string_view)> print) {
  const Console console(world.is_root());
  const bool to_file = world.is_root() && !output.path.empty();
  if (to_file) check_answer_path(output);
  BulkJob job(world, console, settings, false);
  require_writer(job.source(), generation);
  if (to_file) job.source().require_not_among_files(output.path, "--out");
  const std::unique_ptr<AnswerFormat> format = AnswerFormat::for_file(output.path, job);
  const auto file =
      to_file ? std::make_unique<AnswerFile>(console, settings, generation, output, *format, job) : nullptr;

  size_t cut = 0;
  job.run(console, generation, [&](BulkJob::Questions questions, std::span<const Answer> answers) {
    for (size_t index = 0; index < answers.size(); ++index) {
      const std::string line = format->start(questions[index / generation.samples]) + format->rest(answers[index]);
      file ? file->add(line) : print(line);
      cut += answers[index].finish == FinishReason::kStop ? 0 : 1;
    }
    if (file) file->sync();
  });
  if (file) file->finish();
  if (cut > 0) {
    console.warn(fmt::format("{} had not ended at --max-tokens {}, or at the model's last position.",
                             plural(cut, "answer"), generation.max_tokens));
  }
  if (to_file) {
    console.note(
        fmt::format("{} has {}", output.path.string(), plural(job.outline().records * generation.samples, "answer")));
  }
}

}  // namespace stagecoach
