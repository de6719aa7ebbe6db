// The fields of a JSON object, such as a configuration or a request, read by type and range.
#pragma once

#include "parsing.hpp"

#include <optional>

namespace example {

using token_list = std::vector<std::int32_t>;

/// A field that is null counts as absent. Every refusal names the source and the field.
class fields {
public:
    using names = std::initializer_list<std::string_view>;

    fields(json object, std::string source);
    explicit fields(const std::filesystem::path& file) : fields(read_json(file), file.string()) {}

    /// It has no fields if the file is absent.
    static fields optional_file(const std::filesystem::path& file);

    const json& operator[](const std::string& name) const;
    [[nodiscard]] bool has(const std::string& name) const { return !(*this)[name].is_null(); }
    [[nodiscard]] bool empty() const { return object_.empty(); }

    [[nodiscard]] fields object(const std::string& name) const;
    [[nodiscard]] bool flag(const std::string& name, bool fallback) const;
    [[nodiscard]] double number(const std::string& name, double fallback) const;
    [[nodiscard]] double positive(const std::string& name, std::optional<double> fallback = {}) const;
    [[nodiscard]] std::string text(const std::string& name, std::optional<std::string> fallback = {}) const;
    [[nodiscard]] std::int64_t whole(const std::string& name, std::int64_t fallback, std::int64_t least,
                                     std::int64_t greatest) const;
    [[nodiscard]] std::int64_t size(const std::string& name, std::int64_t fallback) const {
        return whole(name, fallback, 1, most::size);
    }

    /// It must lie within the folder that it is relative to.
    [[nodiscard]] std::filesystem::path path(const std::string& name) const;

    /// These are empty if the field is absent.
    [[nodiscard]] token_list tokens(const std::string& name) const { return tokens_in((*this)[name], name); }
    [[nodiscard]] std::vector<token_list> token_lists(const std::string& name, std::int64_t most_lists) const;

    /// Refuses a field that is present and has another value.
    void require(const std::string& name, const json& expected) const;

    /// Refuses any of these that holds something: anything but null, false, or an empty list or object.
    void require_unset(names unsupported) const;

    /// Does so for every field but these.
    void require_only(names known) const;

    [[noreturn]] void refuse(const std::string& name, const std::string& expected) const;

private:
    [[nodiscard]] token_list tokens_in(const json& list, const std::string& name) const;

    json object_;
    std::string source_;
};

} // namespace example
