/* `libpcap CAPTURE EXPRESSION...` prints two lines for each expression: its classic BPF or else the
 * error, and its verdicts. Those on a packet are the lengths, of all that it can be cut to, at which
 * the verdict changes, and then a ";". */
#include <pcap/pcap.h>
#include <stdio.h>

static void judge(pcap_t *capture, const char *expression) {
    struct bpf_program program;
    struct pcap_pkthdr *header;
    const u_char *packet;
    if (pcap_compile(capture, &program, expression, 1, 0)) {
        printf("error: %s\n\n", pcap_geterr(capture));
        return;
    }
    printf("%u", program.bf_len);
    for (struct bpf_insn *step = program.bf_insns; step < program.bf_insns + program.bf_len; step++) {
        printf(",%u %u %u %u", step->code, step->jt, step->jf, step->k);
    }
    printf("\n");
    while (pcap_next_ex(capture, &header, &packet) == 1) {
        struct pcap_pkthdr cut = *header;
        int last = 0;
        for (cut.caplen = 0; cut.caplen <= header->caplen; cut.caplen++) {
            if (!pcap_offline_filter(&program, &cut, packet) == last) {
                last = !last;
                printf("%u ", cut.caplen);
            }
        }
        printf(";");
    }
    printf("\n");
}

int main(int count, char **arguments) {
    char error[PCAP_ERRBUF_SIZE];
    for (int at = 2; at < count; at++) {
        pcap_t *capture = pcap_open_offline(arguments[1], error);
        judge(capture, arguments[at]);
        pcap_close(capture);
    }
}
