#include "runtime/shared_data.h"

#include "base/machine.h"
#include "base/strings.h"
#include "comm/collectives.h"
#include "data/split.h"
#include "text/tokenizer_files.h"
#include "text/value_json.h"

namespace stagecoach {

DataOptions with_model(DataOptions options, const ModelSource& source, const Framing& framing) {
  options.model_folder = source.folder;
  options.vocab_size = source.spec.vocab_size;
  options.most_positions = source.most_positions();
  options.model_use = source.own_use;
  options.encoder = source.spec.encoder;
  options.text_rules = source.text_rules;
  Framing& remembered = options.reading.remembered = framing;
  const bool template_given = !options.chat_template.empty();
  if (!template_given && options.reading.makes_chats()) options.chat_template = source.adapter_template;
  if (template_given || !remembered.chat) {
    remembered.chat = template_given || read_chat_template(source.folder).has_value();
  }
  return options;
}

void note_framing(const Console& console, const DataOptions& options) {
  const Reading& given = options.reading;
  if (!given.remembered.answers_prompts()) return;
  const Reading reading = options.files.empty() ? given : given.of(options.files.front());
  std::vector<std::string> parts;
  for (const auto& [role, name] : reading.columns) {
    if (!given.columns.contains(role)) parts.push_back(fmt::format("the {} from {:.60}", role, to_json(name)));
  }
  if (given.prompt_format.empty() && (!reading.prompt_format.empty() || reading.question_format().wraps())) {
    parts.emplace_back("its prompt format");
  }
  if (!given.as_chat) parts.emplace_back(given.makes_chats() ? "prompts as chats" : "prompts as plain text");
  if (!given.system && given.remembered.system) parts.emplace_back("its system turn");
  if (!parts.empty()) console.note("As the model was trained: " + join(parts, ", "));
}

LabelScheme labels_of(const Dataset& data) {
  return {data.summary().framing.label_kind, data.summary().framing.labels};
}

LabelScheme share_labels(World& world, const SharedData& data) {
  constexpr Purpose kPurpose{"the labels"};
  LabelScheme labels = data.dataset ? labels_of(*data.dataset) : LabelScheme();
  std::string names = to_json(Value(List(labels.names.begin(), labels.names.end())));
  broadcast(world, labels.kind, kPurpose);
  broadcast_list(world, names, kPurpose);
  labels.names.clear();
  const Value list = parse_value(names, "the labels");
  for (const Value& name : list.list()) labels.names.push_back(name.string());
  return labels;
}

SharedData share_dataset(World& world, std::unique_ptr<Dataset> dataset, size_t seq_len) {
  SharedData data;
  data.dataset = std::move(dataset);
  if (data.dataset) {
    data.samples = data.dataset->summary().samples;
    data.profile = DataProfile::of(data.dataset->summary(), seq_len);
    trim_heap();
  }
  broadcast(world, data.samples, {"the size of the data"});
  broadcast(world, data.profile, {"the size of the data"});
  return data;
}

SharedData hold_out(World& world, SharedData& data, double size, const DataOptions& options, std::uint64_t seed) {
  DataSplit parts = data.dataset ? split_dataset(std::move(data.dataset), size, seed) : DataSplit();
  data = share_dataset(world, std::move(parts.training), options.seq_len);
  return share_dataset(world, std::move(parts.held_out), options.seq_len);
}

}  // namespace stagecoach
