#include "checkpoint.hpp"

#include <cstring>
#include <fcntl.h>
#include <fstream>
#include <set>
#include <sys/mman.h>
#include <unistd.h>

namespace example {
namespace {

using nlohmann::json;
using std::to_string;

json read_json(const std::filesystem::path& file) {
    std::ifstream stream{file};
    if (!stream)
        throw std::runtime_error("cannot open " + file.string());
    json parsed = json::parse(stream, nullptr, false);
    if (!parsed.is_object())
        throw std::runtime_error(file.string() + " is not a JSON object");
    return parsed;
}

} // namespace

checkpoint::checkpoint(const std::filesystem::path& folder) : config_(read_json(folder / "config.json")) {
    std::set<std::string> files{"model.safetensors"};
    if (const auto index = folder / "model.safetensors.index.json"; exists(index)) {
        files.clear();
        for (const json& file : read_json(index).value("weight_map", json::object()))
            files.insert(file.is_string() ? file.get<std::string>() : file.dump());
    }
    for (const std::string& file : files)
        try {
            map_file(folder / file);
        } catch (const std::exception& error) {
            throw std::runtime_error((folder / file).string() + ": " + error.what());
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
    const json header = json::parse(std::string_view{reinterpret_cast<const char*>(rest.data()), header_length});
    const std::span<const std::byte> data = rest.subspan(header_length);
    for (const auto& [name, fields] : header.items()) {
        if (name == "__metadata__")
            continue;
        const auto [first, end] = fields.at("data_offsets").get<std::array<std::uint64_t, 2>>();
        if (first > end || end > data.size())
            throw std::runtime_error("it is truncated: " + name + " lies at bytes " + to_string(first) + " to " +
                                     to_string(end) + " of " + to_string(data.size()));
        std::span<const std::byte> bytes = data.subspan(first, end - first);
        if (reinterpret_cast<std::uintptr_t>(bytes.data()) % (fields.at("dtype") == "F32" ? 4 : 2) != 0)
            bytes = aligned_copies_.emplace_back(bytes.begin(), bytes.end()); // The format allows any offset.
        tensors_[name] = {fields.at("dtype"), fields.at("shape"), bytes};
    }
}

void checkpoint::refuse_setting(const std::string& name, const std::string& value, const std::string& expected) {
    throw std::runtime_error("config.json: " + name + " is " +
                             (value == "null" ? "missing" : value + ", expected " + expected));
}

std::int64_t checkpoint::size(const std::string& name, std::optional<std::int64_t> fallback) const {
    const auto value = setting<json>(name, fallback ? json(*fallback) : json());
    if (!value.is_number_integer() || value < 1 || value > 1 << 24)
        refuse_setting(name, value.dump(), "a whole number from 1 to 2^24");
    return value;
}

void checkpoint::require(const std::string& name, const json& expected) const {
    if (const auto value = setting<json>(name, expected); value != expected)
        refuse_setting(name, value.dump(), expected.dump());
}

primlet::const_view checkpoint::tensor(const std::string& name, const primlet::dims& shape) const {
    static const std::map<std::string, primlet::data_type> types{
        {"F32", primlet::f32}, {"BF16", primlet::bf16}, {"F16", primlet::f16}};
    if (!has(name))
        throw std::runtime_error("the checkpoint has no " + name + ", which config.json calls for");
    const entry& found = tensors_.at(name);
    if (!types.contains(found.type))
        throw std::runtime_error(name + " is " + found.type + ", expected F32, BF16 or F16");
    if (!std::ranges::equal(found.shape, shape))
        throw std::runtime_error(name + " has shape " + json(found.shape).dump() + ", but config.json calls for " +
                                 json(shape).dump());
    const primlet::const_view result{found.bytes.data(), {types.at(found.type), shape}};
    if (const auto needed = static_cast<std::size_t>(shape[0] * result.strides()[0] * bits_of(result.type()) / 8);
        found.bytes.size() != needed)
        throw std::runtime_error(name + " has " + to_string(found.bytes.size()) + " bytes, expected " +
                                 to_string(needed));
    return result;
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
