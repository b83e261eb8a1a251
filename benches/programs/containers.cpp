// Fills and empties the standard containers, so that most of its time goes to small blocks.
#include <list>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

int main() {
    std::size_t total = 0;
    for (int round = 0; round < 100; round++) {
        std::map<int, std::string> names;
        std::unordered_map<std::string, std::vector<int>> places;
        std::list<int> order;
        for (int item = 0; item < 50000; item++) {
            std::string name = "a name too long to be kept inline " + std::to_string(item % 5000);
            names[item * 7919 % 50021] = name;
            places[name].push_back(item);
            order.push_back(item);
        }
        total += names.size() + places.size() + order.size();
    }
    return total == 0;
}
