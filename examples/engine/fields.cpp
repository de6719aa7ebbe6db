#include "fields.hpp"

namespace example {
namespace {

using std::to_string;

bool is_whole(const json& value, std::int64_t least, std::int64_t greatest) {
    // A double orders signed and unsigned numbers rightly, and is exact within every range here.
    return value.is_number_integer() && value.get<double>() >= static_cast<double>(least) &&
           value.get<double>() <= static_cast<double>(greatest);
}

} // namespace

fields::fields(json object, std::string source) : object_(std::move(object)), source_(std::move(source)) {
    if (!object_.is_object())
        throw std::runtime_error(source_ + " is not a JSON object");
}

fields fields::optional_file(const std::filesystem::path& file) {
    return exists(symlink_status(file)) ? fields{file} : fields{json::object(), file.string()};
}

const json& fields::operator[](const std::string& name) const {
    static const json absent;
    const auto found = object_.find(name);
    return found == object_.end() ? absent : *found;
}

fields fields::object(const std::string& name) const {
    return {has(name) ? (*this)[name] : json::object(), source_ + ": " + name};
}

bool fields::flag(const std::string& name, bool fallback) const {
    if (has(name) && !(*this)[name].is_boolean())
        refuse(name, "true or false");
    return has(name) ? (*this)[name].get<bool>() : fallback;
}

double fields::number(const std::string& name, double fallback) const {
    if (has(name) && !(*this)[name].is_number())
        refuse(name, "a number");
    return has(name) ? (*this)[name].get<double>() : fallback;
}

double fields::positive(const std::string& name, std::optional<double> fallback) const {
    const double value = number(name, fallback.value_or(0));
    if (value <= 0)
        refuse(name, "a positive number");
    return value;
}

std::string fields::text(const std::string& name, std::optional<std::string> fallback) const {
    if (!has(name) && fallback)
        return *std::move(fallback);
    if (!(*this)[name].is_string())
        refuse(name, "a string");
    return (*this)[name];
}

std::int64_t fields::whole(const std::string& name, std::int64_t fallback, std::int64_t least,
                           std::int64_t greatest) const {
    if (!is_whole(has(name) ? (*this)[name] : json(fallback), least, greatest))
        refuse(name, "a whole number from " + to_string(least) + " to " + to_string(greatest));
    return has(name) ? (*this)[name].get<std::int64_t>() : fallback;
}

std::filesystem::path fields::path(const std::string& name) const {
    constexpr std::size_t longest = 4096; // No file has a longer one, and splitting it would take much memory.
    if (const std::string given = text(name); given.size() <= longest)
        if (std::filesystem::path own = given; own.is_relative() && std::count(own.begin(), own.end(), "..") == 0)
            return own;
    refuse(name, "a path within the model's folder");
}

token_list fields::tokens_in(const json& list, const std::string& name) const {
    const auto is_token = [](const json& each) { return is_whole(each, 0, INT32_MAX); };
    if (list.is_null())
        return {};
    if (!list.is_array() || !std::all_of(list.begin(), list.end(), is_token))
        throw std::runtime_error(source_ + ": expected a list of token ids in " + name);
    return list;
}

std::vector<token_list> fields::token_lists(const std::string& name, std::int64_t most_lists) const {
    const json& lists = (*this)[name];
    if (has(name) && !lists.is_array())
        refuse(name, "lists of token ids");
    if (std::ssize(lists) > most_lists)
        throw std::runtime_error(source_ + ": " + name + " has " + to_string(lists.size()) +
                                 " lists, more than the limit of " + to_string(most_lists));
    std::vector<token_list> result;
    for (const json& list : lists)
        result.push_back(tokens_in(list, name));
    return result;
}

void fields::require(const std::string& name, const json& expected) const {
    if (has(name) && (*this)[name] != expected)
        refuse(name, expected.dump());
}

void fields::require_unset(names unsupported) const {
    for (const std::string_view each : unsupported)
        if (const std::string name{each}; !(*this)[name].empty() && (*this)[name] != false)
            refuse(name, "none, since the engine lacks it");
}

void fields::require_only(names known) const {
    for (const auto& field : object_.items())
        if (std::ranges::count(known, field.key()) == 0)
            require_unset({field.key()});
}

void fields::refuse(const std::string& name, const std::string& expected) const {
    throw std::runtime_error(source_ + ": " + abridged(name) + " is " +
                             (has(name) ? abridged((*this)[name].dump()) : "missing") + ", expected " + expected);
}

} // namespace example
