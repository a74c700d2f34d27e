#include "formats/gguf/gguf_export.h"

#include <algorithm>

#include "base/publish.h"
#include "base/strings.h"
#include "base/units.h"
#include "formats/gguf/chat.h"
#include "formats/gguf/embedding.h"
#include "formats/gguf/metadata.h"
#include "formats/gguf/modelfile.h"
#include "formats/model_description.h"
#include "text/prompt_format.h"
#include "text/tokenizer_files.h"

namespace stagecoach {
namespace {

/// The value of "general.file_type".
size_t file_type_of(GgufType type) {
  return type == GgufType::kF16 ? 1 : type == GgufType::kQ8 ? 7 : type == GgufType::kBf16 ? 32 : 0;
}

/// llama.cpp tokenizes otherwise for a model whose name holds one of some words.
std::string served_name(const std::string& stem, const ServedVocabulary& vocabulary) {
  if (vocabulary.named_phi3) return stem + " (phi3)";
  const std::string lower = lower_case(stem);
  const auto holds = [&](const char* word) { return lower.find(word) != std::string::npos; };
  return holds("phi3") || holds("phi-3") || holds("modern-bert") ? "model" : stem;
}

}  // namespace

void require_new_gguf(const fs::path& path) {
  const std::string name = path.filename().string();
  if (extension_of(path) != ".gguf" || !fits_in_modelfile(name) || name.find('\n') != std::string::npos) {
    throw InputError("--out {}: --format gguf needs a file's name that is printable, has no \" and ends in .gguf.",
                     path.string());
  }
  if (is_there(path)) throw InputError("--out {} exists. Name a new file, or remove that one.", path.string());
  require_writable_folder(folder_of(path), "--out");
}

GgufExport::GgufExport(const Model& model, TextSource text, GgufType type, fs::path path)
    : path_(std::move(path)), family_(gguf_family(model.spec())), tensors_(model, family_, type) {
  const ModelSpec& spec = model.spec();
  GgufKeys& keys = draft_.keys;
  keys.add_text("general.architecture", family_.name);
  keys.add_count("general.file_type", file_type_of(type));
  keys.add_count("general.quantization_version", 2);
  if (spec.wrapped) draft_.warnings.emplace_back("the file has only the text model, and so takes no images.");
  describe_gguf_model(spec, family_, tensors_, draft_);
  if (const auto wider = std::ranges::count(tensors_.list(), GgufType::kF16, &GgufTensor::type);
      type == GgufType::kQ8 && wider > 0) {
    draft_.warnings.push_back(fmt::format("q8_0 needs rows of a multiple of {} weights, so f16 holds {}.", kGgufBlock,
                                          plural(static_cast<size_t>(wider), "tensor")));
  }

  if (spec.sequence_head) {
    describe_gguf_embedding(spec, family_, text.rules, draft_);
    describe_gguf_whole_texts(text, draft_);
    keys.add_text("general.name", served_name(path_.stem().string(), {}));
    modelfile_ = fmt::format("FROM \"./{}\"\n", path_.filename().string());
    place_modelfile();
    return;
  }
  text.chat = served_template(text);
  const ServedVocabulary vocabulary = describe_gguf_vocabulary(text, draft_);
  describe_gguf_chat(text, vocabulary, keys);
  const std::map<std::string, double> sampling = served_sampling(text.folder, text.framing);
  for (const auto& [name, value] : sampling) {
    const std::string key = "general.sampling." + name;
    name == "top_k" ? keys.add_count(key, static_cast<size_t>(std::clamp(value, 0.0, 1e9)))
                    : keys.add_number(key, static_cast<float>(value));
  }
  if (PromptFormat(text.framing.prompt_format).columns().size() > 1) {
    draft_.warnings.push_back(
        fmt::format("the prompt format has several fields, so a client must write each question as {:.200}.",
                    shell_quote(text.framing.prompt_format)));
  }
  keys.add_text("general.name", served_name(path_.stem().string(), vocabulary));
  modelfile_ = modelfile_for(path_.filename().string(), text, vocabulary, sampling, draft_.warnings);
  place_modelfile();
}

void GgufExport::place_modelfile() {
  const auto is_free = [&](const fs::path& path) {
    std::error_code absent;
    return !is_there(path) ||
           (fs::file_size(path, absent) == modelfile_.size() && read_bytes(path, modelfile_.size()) == modelfile_);
  };
  modelfile_path_ = path_.parent_path() / "Modelfile";
  if (is_free(modelfile_path_)) return;
  modelfile_path_ = fs::path(path_).replace_extension(".Modelfile");
  if (is_free(modelfile_path_)) return;
  throw InputError("--out {}: both Modelfile and {} are there, for other models. Remove one, or name another file.",
                   path_.string(), modelfile_path_.filename().string());
}

void GgufExport::write(LayerWriter write_layer, FunctionRef<void()> verify) {
  make_folder(folder_of(path_));
  publish_file(
      path_,
      [&](File& file) {
        GgufWriter writer(file, draft_.keys, tensors_.list());
        tensors_.write(writer, write_layer);
        verify();
      },
      IfTaken::kRefuse);
  // Another export may have taken the name since it was chosen.
  place_modelfile();
  if (!is_there(modelfile_path_)) publish_file(modelfile_path_, modelfile_, IfTaken::kRefuse);
}

}  // namespace stagecoach
