// A model's folder: config.json, and model.safetensors or the shards that model.safetensors.index.json lists.
#pragma once

#include <primlet/primlet.hpp>

#include <nlohmann/json.hpp>

#include <filesystem>
#include <map>
#include <span>

namespace example {

/// The files stay mapped, and their tensors are views of the mappings. Every fault in them throws, with the file's
/// name.
class checkpoint {
public:
    explicit checkpoint(const std::filesystem::path& folder);

    /// A setting of config.json, which may be absent or null if there is a fallback. "a/b" names b within a.
    template <class T>
    [[nodiscard]] T setting(const std::string& name, std::optional<T> fallback = {}) const {
        const nlohmann::json value = config_.value(nlohmann::json::json_pointer{"/" + name}, nlohmann::json{});
        try {
            return value.is_null() && fallback ? *fallback : value.get<T>();
        } catch (const nlohmann::json::exception&) {
            refuse_setting(name, value.dump(), "a value of another kind");
        }
    }

    [[nodiscard]] std::int64_t size(const std::string& name, std::optional<std::int64_t> fallback = {}) const;

    /// Refuses a setting that is present and has another value.
    void require(const std::string& name, const nlohmann::json& expected) const;

    [[nodiscard]] bool has(const std::string& tensor) const { return tensors_.contains(tensor); }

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

    [[noreturn]] static void refuse_setting(const std::string& name, const std::string& value,
                                            const std::string& expected);
    void map_file(const std::filesystem::path& file);

    nlohmann::json config_;
    std::vector<std::pair<std::shared_ptr<void>, std::size_t>> mappings_;
    std::vector<std::vector<std::byte>> aligned_copies_;
    std::map<std::string, entry> tensors_;
};

} // namespace example
