#include "infer/answer_record.h"

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <utility>

#include "base/error.h"
#include "base/hash.h"
#include "base/json.h"
#include "base/publish.h"
#include "base/strings.h"
#include "formats/adapter_base.h"
#include "formats/model_description.h"
#include "hub/file_names.h"
#include "snapshot/recipe.h"

namespace stagecoach {
namespace {

void add_bytes(Hasher& hasher, const File& file, Range bytes) {
  std::vector<std::byte> piece;
  for (size_t at = bytes.begin; at < bytes.end; at += piece.size()) {
    piece.resize(std::min(64 * kKiB, bytes.end - at));
    file.read(at, piece);
    hasher.add(piece);
  }
}

/// Its weights, its config, and whatever turns text into its tokens and ends its answers.
std::string describe_model_files(const ModelSource& source) {
  const AdapterBase model = AdapterBase::of(source);
  std::string text = fmt::format("{} {} {}", model.weights, model.config, stop_tokens(source));
  std::vector<fs::path> names = further_templates_in(source.folder);
  names.insert(names.end(), companion_files().begin(), companion_files().end());
  for (const fs::path& name : names) {
    if (const auto path = file_in(source.folder, name.string())) text += " " + file_checksum(*path);
  }
  return text;
}

}  // namespace

AnswerRecord::AnswerRecord(const BulkJob& job, const InferenceSettings& settings, const GenerationSettings& generation,
                           const fs::path& answers)
    : answers_(answers), path_(resolved(answers)) {
  path_.replace_filename("." + path_.filename().string().substr(0, 200) + ".stagecoach");
  const auto text = [](auto value) { return fmt::format("{}", value); };
  const auto hashed = [](std::string_view words) { return recipe_hash(hash_text(words)); };
  const Reading& reading = settings.data.reading;
  const std::string& chats = settings.data.chat_template;
  values_ = {{"--model", hashed(describe_model_files(job.source()))},
             {"--precision", text(to_string(job.precision()))},
             {"--base-bits", text(settings.model.base_bits)},
             {"--max-tokens", text(generation.max_tokens)},
             {"--temperature", text(generation.sampling.temperature)},
             {"--top-k", text(generation.sampling.top_k)},
             {"--top-p", text(generation.sampling.top_p)},
             {"--seed", text(generation.seed)},
             {"--samples", text(generation.samples)},
             {"--columns", hashed(text(reading.columns))},
             {"--prompt-format", hashed(reading.prompt_format)},
             {"--labels", hashed(join(job.labels(), "\n"))},
             {"--as-chat", job.outline().has_chats ? "given" : "not given"},
             {"--system", hashed(reading.system.value_or(job.source().framing.system.value_or("")))},
             {"--chat-template", hashed(chats.empty() ? "" : ChatTemplate::load(job.source().folder, chats).jinja())}};
}

bool AnswerRecord::matches_saved() const {
  if (!is_there(path_)) return false;
  const Json saved = read_json_object(path_);
  std::vector<std::string> changes;
  for (const auto& [flag, now] : values_) {
    if (!saved.contains(flag) || !saved[flag].is_string()) return false;
    if (saved[flag] != now) changes.push_back(describe_change(flag, saved[flag], now));
  }
  if (changes.empty()) {
    const File answers = File::open(answers_);
    const Json bytes = saved.value("bytes", Json());
    if (!bytes.is_number_unsigned() || bytes > answers.size()) return false;
    Hasher hasher;
    add_bytes(hasher, answers, {0, bytes.get<size_t>()});
    return saved.value("hash", Json()) == to_hex(hasher.value());
  }
  throw InputError("--resume: {} holds answers of another kind: {}. Put that back, or name another --out.",
                   answers_.string(), join(changes, "; "));
}

void AnswerRecord::save(const File& answers) {
  const size_t size = answers.size();
  add_bytes(hasher_, answers, {std::exchange(hashed_bytes_, size), size});
  Json record = values_;
  record.update({{"bytes", size}, {"hash", to_hex(hasher_.value())}});
  publish_file(path_, dump_json(record, 1) + "\n");
}

}  // namespace stagecoach
