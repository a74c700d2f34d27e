#include "infer/embedding_file.h"

#include <cmath>

#include "base/error.h"
#include "base/machine.h"
#include "base/progress_bar.h"
#include "base/publish.h"
#include "base/strings.h"
#include "comm/collectives.h"
#include "data/whole/whole_dataset.h"
#include "infer/bulk_job.h"
#include "runtime/sequence_reader.h"
#include "runtime/shared_data.h"
#include "runtime/shared_model.h"

namespace stagecoach {
namespace {

/// A round ends at either, for each rank.
constexpr size_t kRoundTexts = 1024;
constexpr size_t kRoundIds = 128 * kKiB;

struct TextHeading {
  size_t length = 0;
  size_t unpooled = 0;
};

/// Version 1.0 of NumPy's format: a Python dict, padded so that the numbers start at a multiple of 64 bytes.
std::string npy_header(size_t rows, size_t cols) {
  constexpr size_t kDictBytes = 118;
  const std::string dict = fmt::format("{{'descr': '<f4', 'fortran_order': False, 'shape': ({}, {}), }}", rows, cols);
  return std::string{'\x93', 'N', 'U', 'M', 'P', 'Y', 1, 0, kDictBytes, 0} +
         fmt::format("{:<{}}\n", dict, kDictBytes - 1);
}

void require_new_npy(const fs::path& out) {
  if (extension_of(out) != ".npy") throw InputError("--out {} will hold a NumPy array. Name it .npy.", out.string());
  if (is_there(out)) throw InputError("--out {} exists. Name a new file, or remove that one.", out.string());
  require_writable(out, "--out");
}

std::string prompt_for(const TextRules& rules, const std::string& name, const TextRecordReader& file) {
  if (name.empty()) {
    return file.roles().contains("query")      ? rules.query_prompt()
           : file.roles().contains("positive") ? rules.document_prompt()
                                               : rules.prompt();
  }
  if (rules.prompts.contains(name)) return rules.prompts.at(name);
  std::vector<std::string> names;
  for (const auto& [known, text] : rules.prompts) names.push_back(known);
  throw InputError("--prompt-name {}: the model has {}.", name,
                   names.empty() ? "no prompts" : "the prompts " + join(names, ", "));
}

/// On rank 0: every record's ids, tokenized once and kept on disk, so that a fault is found before any work.
class TokenizedTexts {
 public:
  TokenizedTexts(const Console& console, const DataOptions& options, const std::string& prompt_name,
                 const Threads& threads) {
    const WholeTextEncoder encoder = whole_text_encoder(options);
    DataWarnings warnings(options.file_warnings);
    for (const fs::path& path : options.files) {
      TextRecordReader reader(path, options.reading, TextShape::kAlone, warnings);
      const std::string prompt = prompt_for(encoder.rules(), prompt_name, reader);
      for (std::vector<TextRecord> records; !(records = reader.read_some(256 * kKiB * threads.count())).empty();) {
        add(encoder, records, prompt, threads);
      }
    }
    console.warn_of(warnings.lines());
    if (cut_ > 0) console.warn(cut_warning(cut_, longest_));
  }

  size_t count() const { return count_; }
  size_t longest() const { return longest_; }

  /// The next texts, up to both limits, and at least one.
  void read(size_t most_texts, size_t most_ids, std::vector<TextHeading>& headings, std::vector<Token>& ids) {
    headings.resize(std::min(most_texts, count_ - texts_read_));
    headings_.read(texts_read_ * sizeof(TextHeading), std::as_writable_bytes(std::span(headings)));
    size_t taken = 0;
    size_t length = 0;
    while (taken < headings.size() && length < most_ids) length += headings[taken++].length;
    headings.resize(taken);
    ids.resize(length);
    ids_.read(ids_read_ * sizeof(Token), std::as_writable_bytes(std::span(ids)));
    texts_read_ += taken;
    ids_read_ += length;
  }

 private:
  void add(const WholeTextEncoder& encoder, const std::vector<TextRecord>& records, const std::string& prompt,
           const Threads& threads) {
    std::vector<WholeText> texts(records.size());
    threads.for_each(records.size(), [&](size_t index, size_t) {
      at_place(records[index].place, [&] { texts[index] = encoder.encode(records[index].texts.front(), prompt); });
    });
    std::vector<TextHeading> headings;
    std::vector<Token> ids;
    for (const WholeText& text : texts) {
      headings.push_back({text.ids.size(), text.unpooled});
      ids.insert(ids.end(), text.ids.begin(), text.ids.end());
      longest_ = std::max(longest_, text.ids.size());
      cut_ += text.cut ? 1 : 0;
    }
    headings_.append(std::as_bytes(std::span(headings)));
    ids_.append(std::as_bytes(std::span(ids)));
    count_ += texts.size();
  }

  File headings_ = File::temporary();
  File ids_ = File::temporary();
  size_t count_ = 0;
  size_t longest_ = 0;
  size_t cut_ = 0;
  size_t texts_read_ = 0;
  size_t ids_read_ = 0;
};

/// Every rank calls it. `texts` and `out` are null but on rank 0. Returns how many it did.
size_t embed_round(World& world, SequenceReader& reader, TokenizedTexts* texts, File* out) {
  std::vector<TextHeading> headings;
  std::vector<Token> ids;
  if (texts) texts->read(kRoundTexts * world.size(), kRoundIds * world.size(), headings, ids);
  broadcast_list(world, headings, {"the next texts"});
  broadcast_list(world, ids, {"the next texts"});
  const Range own = share(headings.size(), world.size(), world.rank());
  std::vector<SequenceReader::Text> mine;
  for (size_t index = 0, start = 0; index < own.end; start += headings[index++].length) {
    if (own.contains(index)) {
      mine.push_back({std::span(ids).subspan(start, headings[index].length), headings[index].unpooled});
    }
  }
  Tensor rows = reader.read(mine);
  if (!std::ranges::all_of(rows.floats(), [](float value) { return std::isfinite(value); })) {
    throw Error("the model gives NaN: its weights are damaged.");
  }
  if (!out) pass_bytes(world, world.rank(), 0, rows.bytes(), {"the embeddings"});
  for (size_t rank = 0; out && rank < world.size(); ++rank) {
    // Rank 0's share is the largest.
    const auto bytes = rows.bytes().first(float_bytes(share(headings.size(), world.size(), rank).size(), rows.cols()));
    if (rank > 0) pass_bytes(world, rank, 0, bytes, {"the embeddings"});
    out->append(bytes);
  }
  return headings.size();
}

}  // namespace

void write_embeddings(World& world, const InferenceSettings& settings, const std::string& prompt_name,
                      const fs::path& out) {
  const Console console(world.is_root());
  if (world.is_root()) require_new_npy(out);
  const HostSurvey survey = survey_hosts(world, settings.hosts);
  const RankResources& mine = survey.ranks[world.rank()];
  ModelSource source = find_model(world, console, settings.model);
  source.use_for(ModelUse::kEmbed);
  require_same_model(world, source);
  if (!source.weights) console.warn(source.name + " has no weights, so random ones make the embeddings.");
  if (survey.precision_warning) console.warn(*survey.precision_warning);
  console.warn_of(survey.warnings);

  DataOptions options = with_model(settings.data, source);
  source.require_positions(options.seq_len, fmt::format("--seq-len {}", options.seq_len));
  if (world.is_root()) options.find_files(WantedSplit::kTest);
  options.reading.asking = true;
  limit_records(options.reading, mine.budget_bytes);
  const auto texts = world.is_root()
                         ? std::make_unique<TokenizedTexts>(console, options, prompt_name, Threads(mine.threads))
                         : nullptr;
  trim_heap();
  size_t count = texts ? texts->count() : 0;
  size_t longest = texts ? texts->longest() : 0;
  broadcast(world, count, {"the size of the data"});
  broadcast(world, longest, {"the size of the data"});

  HostedModel loaded(source, {mine.threads, survey.engines, settings.model.base_bits, mine.budget_bytes}, 0);
  const size_t width = loaded.model.sequence_head().outputs();
  SequenceReader reader(loaded, longest, float_bytes(kRoundTexts, width) + world.size() * kRoundIds * sizeof(Token));
  const auto embed_all = [&](File* file) {
    ProgressBar progress(console, "texts", 0, count);
    for (size_t done = 0; done < count;) progress.reach(done += embed_round(world, reader, texts.get(), file));
  };
  if (!world.is_root()) return embed_all(nullptr);
  publish_file(
      out,
      [&](File& file) {
        file.append(npy_header(count, width));
        embed_all(&file);
      },
      IfTaken::kRefuse);
  console.note(fmt::format("{} has {} of {} numbers", out.string(), plural(count, "vector"), width));
}

}  // namespace stagecoach
