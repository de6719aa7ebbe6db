// A model's folder: config.json, and model.safetensors or the shards that model.safetensors.index.json lists.
#pragma once

#include "fields.hpp"

#include <primlet/primlet.hpp>

#include <map>
#include <span>

namespace example {

/// The files stay mapped, and their tensors are views of the mappings. Every fault in them throws, with the file's
/// name.
class checkpoint {
public:
    explicit checkpoint(const std::filesystem::path& folder);

    [[nodiscard]] const fields& config() const { return config_; }

    /// The number of layers. It must fit the tensors that are named `before` a layer's number and `after` it.
    [[nodiscard]] std::int64_t depth(std::int64_t fallback, const std::string& before, const std::string& after) const;

    [[nodiscard]] bool has(const std::string& tensor) const { return tensors_.contains(tensor); }

    /// The float type in which most of its bytes are stored.
    [[nodiscard]] primlet::data_type main_type() const;

    /// Refuses a tensor that is missing, is not of floats, or has another shape.
    [[nodiscard]] primlet::const_view tensor(const std::string& name, const primlet::dims& shape) const;

    /// Refuses a tensor that the configuration has no place for.
    void require_none(const std::string& tensor) const;

    /// Hands back the pages that have been read. They come back from the file if they are read again.
    void release_pages() const;

private:
    struct entry {
        std::string type;
        std::vector<std::int64_t> shape;
        std::span<const std::byte> bytes;
    };

    void map_file(const std::filesystem::path& file);
    void add_tensors(const json& header, std::span<const std::byte> data);
    [[nodiscard]] const entry& find(const std::string& tensor) const;

    fields config_;
    std::vector<std::pair<std::shared_ptr<void>, std::size_t>> mappings_;
    mutable std::map<std::string, std::vector<std::byte>> aligned_copies_;
    std::map<std::string, entry> tensors_;
};

} // namespace example
