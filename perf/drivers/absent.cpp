#include "drivers/absent.hpp"

#include "drivers/attributes.hpp"
#include "drivers/image.hpp"

namespace primlet::perf {
namespace {

constexpr const char* shapes_form = "DIMS";
constexpr const char* file_form = "--case=FILE";

void check_types(const std::string& word) {
    read_all(split(word, ':'), [](const std::string& type) { read_optional_type(type); });
}

void check_tags(const std::string& word) {
    read_all(split(word, ':'), [](const std::string& tag) { read_tag(tag, 0); });
}

void check_algorithm(const std::string& word) {
    read_choice(without_prefix(word, "lrn"), "across within across_channels within_channel vanilla_rnn vanilla_lstm "
                                             "vanilla_gru vanilla_augru lbr_gru lbr_augru");
}

void add_options(std::vector<option>& table, std::string_view names, const decltype(option::check)& check) {
    for (const std::string& name : split(names, ' '))
        table.push_back({name, "", "", check});
}

void accept_any(const std::string& /*word*/) {}

/// The options that they all might have, and the space-separated `own` ones, whose values are not checked.
std::vector<option> primitive_options(std::string_view own) {
    std::vector<option> table{{"dir", "", "", is_backward}, {"alg", "", "", check_algorithm}};
    add_options(table, "dt sdt ddt bia-dt", check_types);
    add_options(table, "tag stag wtag dtag", check_tags);
    add_options(table, "mb", [](const std::string& word) { read_integer(word, 0); });
    add_options(table, "inplace", read_bool);
    add_options(table, "strides cfg", accept_any);
    if (!own.empty())
        add_options(table, own, accept_any);
    return with_attributes(table, "");
}

std::vector<option> graph_options() {
    std::vector<option> table;
    add_options(table, "mb dt in-shapes op-attrs op-kind tensor-property expected-n-partitions", accept_any);
    add_options(table, "attr-fpmath", read_math_mode);
    return table;
}

} // namespace

const std::vector<driver>& absent_drivers() {
    static const std::vector<driver> all = [] {
        const auto absent = [](const char* name, const std::string& form, std::string_view own = "") {
            return driver{name, form, primitive_options(own), nullptr, nullptr, form == shapes_form ? "" : form};
        };
        return std::vector<driver>{
            absent("bnorm", image_keys + " eps", "flags check-alg debug-check-ws"),
            absent("brgemm", shapes_form, "ld runtime-ld alpha beta bs brgemm-attr batch-kind"),
            absent("concat", shapes_form, "axis"),
            absent("gated_mlp", shapes_form, "activation"),
            {"graph", file_form, graph_options(), nullptr},
            absent("ip", "oc " + image_keys),
            absent("lrn", image_keys + " ls alpha beta k"),
            absent("prelu", shapes_form),
            absent("rnn", "l t mb sic slc dhc dic",
                   "prop direction activation scaling scaling-proj skip-nonlinear trivial-strides with-peephole "
                   "with-projection l t flags"),
            absent("sdpa", shapes_form, "qtag ktag vtag mdt mask mask_type scale scale_type kv_head_number"),
            absent("shuffle", shapes_form, "axis group"),
            absent("sum", shapes_form, "scales"),
            absent("zeropad", shapes_form)};
    }();
    return all;
}

std::string read_absent_problem(const driver& owner, const std::string& word) {
    if (owner.problem_form == file_form) {
        if (!word.starts_with("--case=") || word.ends_with('='))
            refuse("expected an option, or a problem such as ", file_form);
        require_plain_word(word);
        return word;
    }
    if (!owner.keys.empty())
        return problem_shapes{word, owner.keys}.to_text();
    const std::size_t end = std::min(word.find('n'), word.size());
    const std::string sizes = word.substr(0, end);
    for (const std::string& shape : split(sizes.substr(0, sizes.find_last_not_of('_') + 1), ':'))
        for (const std::string& size : split(lower_case(shape), 'x'))
            read_integer(size, 0);
    std::string name = word.substr(std::min(end + 1, word.size()));
    std::erase(name, '"');
    return end == word.size() ? sizes : text(sizes, "n\"", name, '"');
}

} // namespace primlet::perf
