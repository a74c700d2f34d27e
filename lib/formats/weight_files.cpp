#include "formats/weight_files.h"

#include <sys/stat.h>

#include <array>
#include <set>

#include "base/error.h"
#include "base/hash.h"
#include "base/strings.h"
#include "formats/adapter_config.h"
#include "hub/file_names.h"
#include "kernels/convert.h"
#include "model/architectures/unused_keys.h"
#include "model/layers/adapter.h"

namespace stagecoach {
namespace {

constexpr size_t kRunElements = 16 * kKiB;

/// Buffers that older releases of `transformers` saved, and that the config decides.
bool is_harmless_tensor(const ModelSpec& spec, std::string_view name) {
  // `transformers` leaves these out too: the head that predicts several tokens, and the vision tower.
  if (spec.architecture.starts_with("qwen3_5") && (name.starts_with("mtp.") || name.starts_with("model.visual."))) {
    return true;
  }
  if (spec.codes && (name.ends_with("activation_scale") || name.ends_with(".input_scale"))) return true;
  const std::string bare = spec.bare_name(std::string(name));
  // Published Gemma 4 has weights for the keys and values that a block takes from another.
  for (size_t block = 0; block < spec.blocks; ++block) {
    if (!spec.block(block).takes_keys) continue;
    const std::string stem = fmt::format("{}{}.self_attn.", spec.block_prefix, block);
    if (bare.starts_with(stem + "k_") || bare.starts_with(stem + "v_")) return true;
  }
  // The heads that an encoder was pretrained with.
  constexpr std::array kPretraining{"cls.",     "lm_head.", "vocab_transform.", "vocab_layer_norm.", "vocab_projector.",
                                    "decoder.", "head.",    "pooler."};
  if (spec.encoder && std::ranges::any_of(kPretraining, [&](const char* start) { return bare.starts_with(start); })) {
    return true;
  }
  constexpr std::array kEndings{
      ".attn.bias",          ".attn.masked_bias", ".attention.bias",          ".attention.masked_bias",
      "rotary_emb.inv_freq", "position_ids",      "embeddings.token_type_ids"};
  return std::ranges::any_of(kEndings, [&](const char* ending) { return name.ends_with(ending); });
}

bool is_passed_on(const ModelSpec& spec, const std::string& name) {
  // `transformers` warns of a BERT without its pooler.
  if (spec.encoder) return spec.embeds() && spec.bare_name(unwrapped_name(name)).starts_with("pooler.");
  return spec.wrapped && name.find("language_model.") == std::string::npos &&
         !unwrapped_name(name).starts_with(spec.head + ".");
}

void read_reversed(const SafetensorsFile& file, const StoredTensor& stored, const NamedTensor& tensor,
                   std::span<float> into) {
  constexpr size_t kRowsAtOnce = 16;
  const size_t cols = tensor.shape.front();
  for (size_t row = 0; row < tensor.shape.back(); row += kRowsAtOnce) {
    const Range rows = run_from(row, kRowsAtOnce, tensor.shape.back());
    Tensor some({rows.size(), cols});
    file.read(stored.elements(row * cols, rows.size() * cols), Dtype::kF32, some.bytes());
    for_reversed_rows(tensor, rows, [&](size_t place, size_t held) { into[held] = some.floats()[place]; });
  }
}

/// The names under which a file may hold a tensor, the likeliest first.
std::vector<std::string> spellings_of(const ModelSpec& spec, const std::string& name) {
  const std::string wrapper(name.starts_with(kPeftPrefix) ? kPeftPrefix : "");
  const std::string bare = spec.bare_name(name.substr(wrapper.size()));
  std::vector<std::string> names{spec.stored_name(name), name};
  names.push_back(wrapper + bare);
  if (spec.mixture_blocks > 0) names.insert(names.end(), {beside_fused_experts(name), beside_fused_experts(bare)});
  if (!spec.sequence_head) return names;
  names.insert(names.end(), {wrapper + spec.family_prefix + bare, std::string(kPeftPrefix) + name});
  for (const std::string& usual : std::vector(names)) {
    names.push_back(
        replace_all(replace_all(usual, "LayerNorm.weight", "LayerNorm.gamma"), "LayerNorm.bias", "LayerNorm.beta"));
  }
  return names;
}

}  // namespace

void PassedTensor::copy(FunctionRef<void(std::span<const std::byte>)> visit) const {
  if (!coded) return file->copy(*stored, visit);
  for (size_t row = 0; row < coded->rows(); row += kPanelCols) {
    const Range rows = run_from(row, kPanelCols, coded->rows());
    Tensor floats({rows.size(), coded->inputs()});
    Tensor piece({rows.size(), coded->inputs(), Dtype::kBf16});
    coded->read_floats(rows, false, floats.matrix());
    narrow(floats.floats(), Dtype::kBf16, piece.bytes());
    visit(piece.bytes());
  }
}

WeightFiles::WeightFiles(fs::path origin, const std::vector<fs::path>& paths, std::string absence_hint)
    : origin_(std::move(origin)), absence_hint_(std::move(absence_hint)) {
  for (const fs::path& path : paths) add_file(path, "");
}

void WeightFiles::add_file(const fs::path& path, const std::string& prefix) {
  for (const auto& [name, tensor] : files_.emplace_back(path).tensors()) {
    const std::string plain = prefix + unwrapped_name(name);
    const auto [entry, added] = index_.try_emplace(plain, files_.size() - 1, name);
    if (!added && name == plain && entry->second.second != plain) entry->second = {files_.size() - 1, name};
  }
}

WeightFiles WeightFiles::of_adapted_head(const fs::path& folder) {
  return {folder / kAdapterWeightsFile, {folder / kAdapterWeightsFile}, "Save the adapter again."};
}

WeightFiles WeightFiles::of_modules(const fs::path& folder, const std::vector<DenseSpec>& modules) {
  WeightFiles weights(folder / kModulesFile, {}, "Do the weights belong to this module?");
  for (const DenseSpec& module : modules) {
    const fs::path path = folder / module.folder() / kWeightsFile;
    if (!is_there(path)) {
      throw InputError(
          "{} is missing. Load the model in sentence-transformers and call `save`, which writes safetensors.",
          path.string());
    }
    weights.add_file(path, module.folder());
  }
  return weights;
}

bool WeightFiles::are_in(const fs::path& folder) {
  return is_there(folder / kWeightsFile) || is_there(folder / kIndexFile);
}

std::optional<WeightFiles> WeightFiles::of_model(const fs::path& folder, const FolderRules& rules) {
  constexpr const char* kHint = "Do the weights belong to this config?";
  if (const fs::path single = folder / kWeightsFile; is_there(single)) return WeightFiles(single, {single}, kHint);
  if (const fs::path index = folder / kIndexFile; is_there(index)) {
    std::vector<fs::path> paths;
    for (const std::string& shard : shards_in(index)) paths.push_back(folder / shard);
    return WeightFiles(index, paths, kHint);
  }
  // Starting from random weights beside weights that we cannot read would surprise their owner.
  if (const auto other = other_weights_in(folder, rules.data)) {
    throw InputError(
        "{} holds {}, but no model.safetensors or model.safetensors.index.json. Load the weights in `transformers` and "
        "call `save_pretrained`, which writes safetensors, or train from random weights with --from-scratch.",
        folder.string(), other->lexically_relative(folder).string());
  }
  return std::nullopt;
}

WeightFiles WeightFiles::of_adapter(const fs::path& folder, const std::map<std::string, std::string>& names) {
  WeightFiles weights = of_adapted_head(folder);
  weights.index_.clear();
  for (const auto& [name, stored] : names) weights.index_[name] = {0, stored};
  return weights;
}

Dtype WeightFiles::matrix_dtype() const {
  std::set<Dtype> used;
  for (const SafetensorsFile& file : files_) {
    for (const auto& [name, tensor] : file.tensors()) {
      const bool matrix = (tensor.shape.size() == 2 || tensor.shape.size() == 3) && !name.ends_with(kFp8Scales);
      if (matrix && tensor.dtype) used.insert(*tensor.dtype);
    }
  }
  return used.size() == 1 ? *used.begin() : Dtype::kF32;
}

std::uint64_t WeightFiles::fingerprint() const {
  Hasher hasher;
  std::vector<std::byte> start;
  for (const SafetensorsFile& file : files_) {
    for (const auto& [name, tensor] : file.tensors()) {
      if (!tensor.dtype && tensor.dtype_name != kFp8Dtype && !name.ends_with(kMxfp4Codes)) continue;
      start.resize(std::min<size_t>(tensor.bytes.size(), 64 * kKiB));
      file.read_bytes(tensor, start);
      hasher.add(std::as_bytes(std::span(name)));
      hasher.add(std::as_bytes(std::span(tensor.shape)));
      hasher.add(start);
    }
  }
  return hasher.value();
}

std::uint64_t WeightFiles::hash_of(const ModelSpec& spec, const NamedTensor& tensor) const {
  Found found = find(spec, tensor);
  if (found.coded) return found.coded->hash_of(found.coded_rows);
  const StoredTensor part = found.part_for(tensor);
  found.tensor = &part;
  Hasher hasher;
  for (size_t first = 0; first < tensor.elements.size(); first += kRunElements) hasher.add(found.floats_from(first));
  return hasher.value();
}

std::uint64_t WeightFiles::hash_of(const ModelSpec& spec) const {
  if (model_hash_) return *model_hash_;
  std::map<std::string, std::uint64_t> by_name;
  const Model outline(spec, {});
  for (const auto& layer : outline.layers()) {
    for (const Parameter& parameter : layer->parameters()) {
      for (const NamedTensor& tensor : parameter.tensors) by_name[tensor.name] = hash_of(spec, tensor);
    }
  }
  std::string lines;
  for (const auto& [name, hash] : by_name) lines += fmt::format("{} {}\n", name, to_hex(hash));
  return model_hash_.emplace(hash_text(lines));
}

std::string WeightFiles::identity() const {
  std::string text;
  for (const SafetensorsFile& file : files_) {
    struct stat status {};
    if (stat(file.path().c_str(), &status) != 0) fail_to("read", file.path());
    text += fmt::format("{} {} {}.{} ", status.st_ino, status.st_size, status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
  }
  return text;
}

StoredTensor WeightFiles::Found::part_for(const NamedTensor& named) const {
  const size_t count = named.elements.size();
  return tensor->elements(fused ? (fused->expert * fused->parts + fused->part) * count : named.elements_before(),
                          count);
}

std::vector<std::byte> WeightFiles::Found::floats_from(size_t first) const {
  const StoredTensor part = tensor->elements(first, kRunElements);
  std::vector<std::byte> floats(part.bytes.size() / size_of(part.dtype.value_or(Dtype::kF32)) * sizeof(float));
  file->read(part, Dtype::kF32, floats);
  return floats;
}

std::optional<WeightFiles::Found> WeightFiles::look_up(const ModelSpec& spec, const std::string& name) const {
  for (const std::string& spelling : spellings_of(spec, name)) {
    if (!index_.contains(spelling)) continue;
    const auto& [file, stored_name] = index_.at(spelling);
    return Found{&files_[file], &stored_name, &files_[file].tensors().at(stored_name)};
  }
  return std::nullopt;
}

std::optional<WeightFiles::Found> WeightFiles::look_up_coded(const ModelSpec& spec, const std::string& name) const {
  std::optional<Found> found = look_up(spec, name);
  if (!spec.codes || (found && found->tensor->dtype) || !spec.bare_name(name).starts_with(spec.block_prefix)) {
    return found;
  }
  const bool fp8 = spec.codes->coding == Coding::kFp8;
  if (!fp8) found = look_up(spec, name + std::string(kMxfp4Codes));
  if (!found) return found;
  const std::string scale_name = name + std::string(fp8 ? kFp8Scales : kMxfp4Scales);
  const std::optional<Found> scales = look_up(spec, scale_name);
  if (!scales) throw InputError("{} lacks the tensor \"{}\". {}", origin_.string(), scale_name, absence_hint_);
  found->scales = {scales->file, scales->name, scales->tensor};
  return found;
}

std::optional<WeightFiles::Found> WeightFiles::look_for(const ModelSpec& spec, const NamedTensor& tensor) const {
  if (auto found = look_up_coded(spec, tensor.name)) return found;
  const std::string table = spec.table_module() + ".weight";
  const std::string head = spec.head + ".weight";
  if ((spec.tied || spec.stores_one_table) && (tensor.name == table || tensor.name == head)) {
    return look_up(spec, tensor.name == table ? head : table);
  }
  const std::optional<FusedPart> fused = fused_part_of(tensor.name);
  std::optional<Found> found = fused ? look_up_coded(spec, fused->name) : std::nullopt;
  if (found) found->fused = fused;
  return found;
}

WeightFiles::Found WeightFiles::find(const ModelSpec& spec, const NamedTensor& tensor) const {
  std::optional<Found> found = look_for(spec, tensor);
  if (!found) {
    throw InputError("{} lacks the tensor \"{}\". {}", origin_.string(), spec.stored_name(tensor.name), absence_hint_);
  }
  const auto [file, name, stored] = FileTensor{found->file, found->name, found->tensor};
  const std::optional<FusedPart>& fused = found->fused;
  std::vector<size_t> shape = fused ? fused->fused_shape(tensor.shape, spec.mixture.experts) : tensor.stored_shape();
  if (found->scales.tensor && spec.codes && tensor.shape.size() == 2) {
    // gpt-oss's codes have the outputs in rows, though its floats do not.
    const bool flips = spec.codes->coding == Coding::kMxfp4;
    if (flips) std::swap(shape.back(), shape[shape.size() - 2]);
    const size_t outputs = tensor.shape[flips ? 1 : 0];
    const size_t first = fused ? (fused->expert * fused->parts + fused->part) * outputs : 0;
    found->coded.emplace(*spec.codes, FileTensor{file, name, stored}, found->scales, shape);
    found->coded_rows = {first, first + outputs};
    return *found;
  }
  if (!stored->dtype) {
    throw InputError(
        "{}: \"{}\" is {}. Weights must be F32, F16 or BF16, or in the blocks as config.json's "
        "\"quantization_config\" says.",
        file->path().string(), *name, stored->dtype_name);
  }
  if (stored->shape != shape) {
    throw InputError("{}: \"{}\" is {}, but config.json asks for {}.", file->path().string(), *name,
                     format_shape(stored->shape), format_shape(shape));
  }
  return *found;
}

bool WeightFiles::has_own_head(const ModelSpec& spec) const {
  const auto table = look_up(spec, spec.table_module() + ".weight");
  const auto head = look_up(spec, spec.head + ".weight");
  if (!table || !head) return false;
  if (head->tensor->shape != table->tensor->shape || !head->tensor->dtype || !table->tensor->dtype) return true;
  const size_t count = table->tensor->bytes.size() / size_of(*table->tensor->dtype);
  for (size_t first = 0; first < count; first += kRunElements) {
    if (table->floats_from(first) != head->floats_from(first)) return true;
  }
  return false;
}

std::vector<std::string> WeightFiles::unused_tensors(const Model& model) const {
  const ModelSpec& spec = model.spec();
  std::set<const StoredTensor*> used;
  const auto use = [&](const std::optional<Found>& found) {
    if (found) used.insert({found->tensor, found->scales.tensor});
  };
  // `has_own_head` judges a tied model's copy.
  use(look_up(spec, spec.head + ".weight"));
  for (const auto& layer : model.layers()) {
    for (const Parameter& parameter : layer->parameters()) {
      for (const NamedTensor& tensor : parameter.tensors) use(look_for(spec, tensor));
    }
  }
  std::vector<std::string> tensors;
  for (const SafetensorsFile& file : files_) {
    for (const auto& [name, tensor] : file.tensors()) {
      if (!used.contains(&tensor) && !is_harmless_tensor(spec, name) && !is_passed_on(spec, name)) {
        tensors.push_back(name);
      }
    }
  }
  return tensors;
}

std::optional<std::string> WeightFiles::warning_of_other_files() const {
  std::set<fs::path> read{kAdapterWeightsFile};
  for (const SafetensorsFile& file : files_) read.insert(file.path().filename());
  std::vector<std::string> others;
  for (const fs::path& path : fs::directory_iterator(folder())) {
    if (extension_of(path) == ".safetensors" && !read.contains(path.filename())) others.push_back(path.filename());
  }
  if (others.empty()) return std::nullopt;
  std::ranges::sort(others);
  return fmt::format("{} also holds {}, but the weights are those of {}.", folder().string(), quote_some(others),
                     origin_.filename().string());
}

std::vector<PassedTensor> WeightFiles::passed_on(const ModelSpec& spec) const {
  std::vector<PassedTensor> tensors;
  for (const SafetensorsFile& file : files_) {
    for (const auto& [name, tensor] : file.tensors()) {
      if (!is_passed_on(spec, name) || (spec.codes && name.ends_with(kFp8Scales))) continue;
      PassedTensor& passed = tensors.emplace_back(
          PassedTensor{spec.encoder ? spec.bare_name(unwrapped_name(name)) : unwrapped_name(name), &file, &tensor});
      const std::optional<Found> scales = look_up(spec, unwrapped_name(name) + std::string(kFp8Scales));
      if (!spec.codes || !scales || tensor.shape.size() < 2) continue;
      passed.coded.emplace(*spec.codes, FileTensor{&file, &name, &tensor},
                           FileTensor{scales->file, scales->name, scales->tensor}, tensor.shape);
    }
  }
  return tensors;
}

std::vector<float> WeightFiles::head_row(const ModelSpec& spec, Token token) const {
  const std::string table = spec.tied ? spec.table_module() : spec.head;
  const Found found = find(spec, {table + ".weight", {spec.vocab_size, spec.width}});
  const StoredTensor part = found.tensor->elements(static_cast<size_t>(token) * spec.width, spec.width);
  std::vector<float> row(spec.width);
  found.file->read(part, Dtype::kF32, std::as_writable_bytes(std::span(row)));
  return row;
}

void WeightFiles::check(const ModelSpec& spec, const Parameter& parameter) const {
  for (const NamedTensor& tensor : parameter.tensors) find(spec, tensor);
}

std::set<std::string> WeightFiles::coded_tensors(const Model& model) const {
  const ModelSpec& spec = model.spec();
  std::set<std::string> names;
  for (const auto& layer : model.layers()) {
    for (const Parameter& parameter : layer->parameters()) {
      for (const NamedTensor& tensor : parameter.tensors) {
        const std::optional<Found> found = look_for(spec, tensor);
        if (found && found->scales.tensor) names.insert(spec.bare_name(tensor.name));
      }
    }
  }
  return names;
}

void WeightFiles::load_codes(const ModelSpec& spec, const Parameter& parameter, PackedWeight& into) const {
  for (size_t output = 0; const NamedTensor& tensor : parameter.tensors) {
    const Found found = find(spec, tensor);
    found.coded.value().read_codes(found.coded_rows, into, output);
    output += found.coded_rows.size();
  }
}

void WeightFiles::load(const ModelSpec& spec, Parameter& parameter) const {
  for (const NamedTensor& tensor : parameter.tensors) {
    const Found found = find(spec, tensor);
    if (found.coded) {
      const Matrix floats{&parameter.value.floats()[tensor.elements.begin], tensor.shape[0], tensor.shape[1]};
      found.coded->read_floats(found.coded_rows, spec.mixture.clamped, floats);
    } else if (tensor.reversed_experts > 0) {
      read_reversed(*found.file, *found.tensor, tensor, parameter.value.floats());
    } else {
      found.file->read(found.part_for(tensor), parameter.shape.dtype, bytes_of(parameter.value, tensor));
    }
  }
}

}  // namespace stagecoach
