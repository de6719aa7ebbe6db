#include "checkpoint.hpp"
#include "support.hpp"

#include <cstring>
#include <fcntl.h>
#include <numeric>
#include <set>
#include <sys/mman.h>
#include <unistd.h>

namespace example {
namespace {

using std::to_string;

const std::map<std::string, primlet::data_type>& float_types() {
    static const std::map<std::string, primlet::data_type> types{
        {"F32", primlet::f32}, {"BF16", primlet::bf16}, {"F16", primlet::f16}};
    return types;
}

/// As in transformers, a whole file wins over an index.
std::set<std::filesystem::path> weight_files(const std::filesystem::path& folder) {
    const auto index_file = folder / "model.safetensors.index.json";
    if (exists(folder / "model.safetensors") || !exists(index_file))
        return {folder / "model.safetensors"};
    const fields index{index_file};
    const fields shard_of = index.object("weight_map");
    std::set<std::filesystem::path> files;
    for (const auto& tensor : index["weight_map"].items()) {
        files.insert(folder / shard_of.path(tensor.key()).lexically_normal());
        if (std::ssize(files) > most::shards)
            throw std::runtime_error(index_file.string() + ": it has more than the limit of " +
                                     to_string(most::shards) + " shards");
    }
    return files;
}

/// The first BERT checkpoints have TensorFlow's names for the weights of a norm.
std::string current_name(const std::string& name) {
    const std::string owner = name.substr(0, name.rfind('.'));
    return name.ends_with("LayerNorm.gamma")  ? owner + ".weight"
           : name.ends_with("LayerNorm.beta") ? owner + ".bias"
                                              : name;
}

} // namespace

checkpoint::checkpoint(const std::filesystem::path& folder) : config_(folder / "config.json") {
    require_supported_model(folder, config_);
    for (const std::filesystem::path& file : weight_files(folder))
        try {
            map_file(file);
        } catch (const std::exception& error) {
            throw std::runtime_error(file.string() + ": " + abridged(error.what()));
        }
}

/// The file holds the length of a header in 8 bytes, the header as JSON, and then the tensors.
void checkpoint::map_file(const std::filesystem::path& file) {
    const std::size_t length = file_size(file);
    std::uint64_t header_length = 0;
    if (length < sizeof header_length)
        throw std::runtime_error("it is truncated: it has " + to_string(length) + " bytes");
    const int descriptor = open(file.c_str(), O_RDONLY | O_CLOEXEC);
    void* const start = descriptor < 0 ? MAP_FAILED : mmap(nullptr, length, PROT_READ, MAP_PRIVATE, descriptor, 0);
    const int failure = errno;
    if (descriptor >= 0)
        close(descriptor);
    if (start == MAP_FAILED)
        throw std::system_error(failure, std::generic_category());
    mappings_.emplace_back(std::shared_ptr<void>{start, [length](void* mapped) { munmap(mapped, length); }}, length);

    std::memcpy(&header_length, start, sizeof header_length);
    const auto rest = std::span{static_cast<const std::byte*>(start), length}.subspan(sizeof header_length);
    if (header_length > rest.size())
        throw std::runtime_error("it is truncated, or not safetensors: its header needs " + to_string(header_length) +
                                 " bytes, and " + to_string(rest.size()) + " follow");
    add_tensors(parse_json({reinterpret_cast<const char*>(rest.data()), header_length}, "its header"),
                rest.subspan(header_length));
}

void checkpoint::add_tensors(const json& header, std::span<const std::byte> data) {
    std::uint64_t total = 0;
    for (const auto& [name, own] : header.items()) {
        if (name == "__metadata__")
            continue;
        const auto [first, end] = own.at("data_offsets").get<std::array<std::uint64_t, 2>>();
        if (first > end || end > data.size())
            throw std::runtime_error("it is truncated: " + name + " lies at bytes " + to_string(first) + " to " +
                                     to_string(end) + " of " + to_string(data.size()));
        total += end - first;
        if (total > data.size()) // A small file could otherwise unfold into any amount of weights.
            throw std::runtime_error("its tensors overlap");
        const json& shape = own.at("shape");
        if (!std::all_of(shape.begin(), shape.end(), [](const json& size) { return size.is_number_integer(); }))
            throw std::runtime_error("the shape of " + name + " is not of whole numbers");
        if (!tensors_.emplace(current_name(name), entry{own.at("dtype"), shape, data.subspan(first, end - first)})
                 .second)
            throw std::runtime_error("the checkpoint has " + name + " twice");
    }
}

const checkpoint::entry& checkpoint::find(const std::string& tensor) const {
    if (!has(tensor))
        throw std::runtime_error("the checkpoint has no " + tensor + ", which config.json calls for");
    return tensors_.at(tensor);
}

std::int64_t checkpoint::depth(std::int64_t fallback, const std::string& before, const std::string& after) const {
    const std::int64_t layers = config_.whole("num_hidden_layers", fallback, 1, most::layers);
    std::ignore = find(before + to_string(layers - 1) + after);
    require_none(before + to_string(layers) + after);
    return layers;
}

primlet::data_type checkpoint::main_type() const {
    std::map<std::string, std::size_t> bytes;
    for (const auto& [name, stored] : tensors_)
        bytes[stored.type] += stored.bytes.size();
    return std::ranges::max_element(float_types(), {}, [&](const auto& type) { return bytes[type.first]; })->second;
}

primlet::const_view checkpoint::tensor(const std::string& name, const primlet::dims& shape) const {
    const entry& found = find(name);
    if (!float_types().contains(found.type))
        throw std::runtime_error(name + " is " + abridged(found.type) + ", expected F32, BF16 or F16");
    if (!std::ranges::equal(found.shape, shape))
        throw std::runtime_error(name + " has shape " + abridged(json(found.shape).dump()) +
                                 ", but config.json calls for " + json(shape).dump());
    const primlet::tensor_desc desc{float_types().at(found.type), shape};
    const std::size_t element = bits_of(desc.type()) / 8;
    if (const std::size_t needed = std::reduce(shape.begin(), shape.end(), element, std::multiplies<std::size_t>{});
        found.bytes.size() != needed)
        throw std::runtime_error(name + " has " + to_string(found.bytes.size()) + " bytes, expected " +
                                 to_string(needed));
    if (reinterpret_cast<std::uintptr_t>(found.bytes.data()) % element == 0)
        return {found.bytes.data(), desc};
    // The format allows any offset.
    return {aligned_copies_.try_emplace(name, found.bytes.begin(), found.bytes.end()).first->second.data(), desc};
}

void checkpoint::require_none(const std::string& tensor) const {
    if (has(tensor))
        throw std::runtime_error("the checkpoint has " + tensor + ", which config.json has no place for");
}

void checkpoint::release_pages() const {
    for (const auto& [start, length] : mappings_)
        madvise(start.get(), length, MADV_DONTNEED);
}

} // namespace example
