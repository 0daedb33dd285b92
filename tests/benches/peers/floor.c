/* The least that any agent costs: it wakes once a second, and says so. */
#include <unistd.h>

int main(void) {
    while (write(1, "here\n", 5) == 5) sleep(1);
}
