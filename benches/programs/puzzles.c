/* Runs a Lua script of calls, tables and strings: puzzles [THREADS [ROUNDS]]. Each thread has its own interpreter. */
#include <pthread.h>
#include <stdlib.h>

#include "lauxlib.h"
#include "lualib.h"

static const char script[] =
    "local function ways(n) return n < 2 and 1 or ways(n - 1) + ways(n - 2) end\n"
    "local function tree(depth) return depth == 0 and {} or { tree(depth - 1), tree(depth - 1) } end\n"
    "for round = 1, rounds do\n"
    "  local words, letters = {}, {}\n"
    "  for i = 1, 20000 do words[i] = string.format('%x', i * 2654435761 % 1000003) end\n"
    "  table.sort(words, function(a, b) return a < b end)\n"
    "  for letter in table.concat(words):gmatch('%a') do letters[letter] = (letters[letter] or 0) + 1 end\n"
    "  assert(ways(26) > 0 and #tree(15) == 2)\n"
    "end";

static int rounds = 20;

static void *solve(void *unused) {
    lua_State *lua = luaL_newstate();
    luaL_openlibs(lua);
    lua_pushinteger(lua, rounds);
    lua_setglobal(lua, "rounds");
    if (luaL_dostring(lua, script))
        exit(1);
    lua_close(lua);
    return unused;
}

int main(int count, char **words) {
    int helpers = count > 1 ? atoi(words[1]) - 1 : 0;
    pthread_t ids[helpers + 1];
    if (count > 2)
        rounds = atoi(words[2]);
    for (int index = 0; index < helpers; index++)
        pthread_create(&ids[index], NULL, solve, NULL);
    solve(NULL);
    for (int index = 0; index < helpers; index++)
        pthread_join(ids[index], NULL);
}
