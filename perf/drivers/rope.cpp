#include "oracle/rope.hpp"
#include "drivers/driver.hpp"

#include <nlohmann/json.hpp>

namespace primlet::perf {
namespace {

rope_pairing read_pairing(const std::string& word) { return rope_pairing{read_name(word, names::pairings).value}; }

std::int64_t read_count(const std::string& word) { return read_integer(word, 0); }

class rope_problem final : public plain_problem<rope> {
public:
    rope_problem(const option_values& values, const problem_shapes& given, const settings& /*how*/)
        : table_rows_(read_count(values.at("table-rows"))) {
        if (given.shapes.size() > 2)
            refuse("expected the shapes of src and of its positions, as in 1x9x512x64:512");
        const dims& shape = given.shapes[0];
        const std::vector<data_type> types = read_types(values.at("dt"), 2);
        const std::vector<std::string> tags = read_each(values.at("tag"), 2);
        const std::vector<dims> strides = read_strides(values.at("strides"), 2);
        desc_ = {.src = {types[0], shape},
                 .positions = {read_type(values.at("index-dt")), given.shapes.size() == 2 ? given.shapes[1] : dims{}},
                 .dst = types[1],
                 .pairing = read_pairing(values.at("alg")),
                 .base = read_real(values.at("base")),
                 .rotated = read_count(values.at("rotated"))};
        operands_ = {{"src", layout_of("src", types[0], shape, tags[0], strides[0])},
                     {"positions", {desc_.positions.type(), desc_.positions.shape()}}};
        if (table_rows_ > 0) {
            desc_.cos =
                desc_.sin = {f32, {table_rows_, (desc_.rotated != 0 ? desc_.rotated : shape[shape.size() - 1]) / 2}};
            for (const char* name : {"cos", "sin"})
                operands_.push_back({name, {f32, desc_.cos.shape()}});
        }
        operands_.push_back({"dst", layout_of("dst", types[1], shape, tags[1], strides[1]), true});
        work_in_place_if(read_bool(values.at("inplace")));
    }

    /// Only one row of each table is read for a position.
    [[nodiscard]] workload cost() const override {
        workload total = plain_problem::cost();
        const std::int64_t unread = table_rows_ - oracle::element_count(desc_.positions.shape());
        if (unread > 0)
            total.bytes -= static_cast<double>(2 * sizeof(float) * unread * desc_.cos.shape()[1]);
        return total;
    }

    void fill(const tensor_set& tensors) const override {
        std::uint64_t seed = 0;
        for (const char* name : {"src", "cos", "sin"})
            if (tensors.contains(name))
                tensors.at(name).fill_uniform(++seed);
        tensors.at("positions").fill_uniform(0, 0, table_rows_ > 0 ? static_cast<double>(table_rows_ - 1) : 8191);
        poison_dst(tensors);
    }

    [[nodiscard]] oracle::mismatch check(const tensor_set& tensors, bool thorough) const override {
        rope::args done = arguments(tensors);
        const oracle::host_tensor src = inputs_of(tensors).at("src");
        done.src = src.view();
        return oracle::check_rope(desc_, done, thorough ? 2e5 : 2e4);
    }

    [[nodiscard]] nlohmann::json describe() const override {
        return {{"op", "rope"},
                {"interleaved", desc_.pairing == rope_pairing::interleaved},
                {"base", desc_.base},
                {"rotated", desc_.rotated},
                {"output", output()}};
    }

private:
    [[nodiscard]] rope::args arguments(const tensor_set& tensors) const override {
        const auto of = [&](const std::string& name) { return view_or_absent(tensors, name); };
        return {
            .src = of("src"), .positions = of("positions"), .dst = of(output()), .cos = of("cos"), .sin = of("sin")};
    }

    std::int64_t table_rows_;
};

std::string replay(const traced_call& call) {
    const traced_tensor& positions = call.tensor("positions");
    const traced_tensor* const cos = call.find_tensor("cos");
    return text("--dt=", call.types({"src", "dst"}), " --index-dt=", positions.type,
                " --alg=", call.option("algorithm"), " --base=", call.option("base"),
                " --rotated=", call.option("rotated"), " --table-rows=", cos != nullptr ? cos->shape[0] : 0,
                " --inplace=", call.in_place("src"), " --strides=", call.strides({"src", "dst"}), ' ',
                call.tensor("src").shape_word(), positions.rank() == 0 ? "" : ':' + positions.shape_word());
}

} // namespace

driver rope_driver() {
    return {"rope",
            "SRC[:POSITIONS]",
            {types_option("dt", "S:D", "src and dst"),
             type_option("index-dt", "s32", "the positions"),
             tags_option("tag", "S:D", "src and dst"),
             strides_option("S:D"),
             {"alg", "half_split", "half_split|interleaved\tWhich elements form a pair", read_pairing},
             {"base", "10000", "X\tOf the frequencies", read_real},
             {"rotated", "0", "N\tHow much of a row turns; 0 for all", read_count},
             {"table-rows", "0", "N\tTakes cos and sin from tables this long", read_count},
             in_place_option()},
            make_problem<rope_problem>,
            replay};
}

} // namespace primlet::perf
