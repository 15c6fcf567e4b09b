//! Daily work, with OpenSSH on the other side, in both directions.

use crate::programs::Rig;

#[test]
fn commands_get_their_input_and_give_their_outputs_and_status() {
    Rig::both_ways(
        r#"head -c 300000 /dev/urandom >data
        ssh -o RekeyLimit=64K server cat <data | cmp - data
        fails 42 '' ssh server exit 42
        fails 255 '' ssh server 'kill -9 $$'
        same "$(ssh server 'echo out; echo err >&2' 2>errors) $(cat errors)" 'out err'
        same "$(WISH_A=1 UNASKED=1 ssh -o 'SendEnv WISH_* UNASKED' -o SetEnv=WISH_B=2 server 'echo $WISH_A$WISH_B$UNASKED $PWD')" '12 /run/home/tester'
        same "$(echo ignored | ssh -n server cat)" ''
        same "$(echo 'echo $0' | ssh -T server | tail -1)" -bash
        has "$(ssh -tt server tty </dev/null 2>&1)" /dev/pts/
        same "$(ssh server '(sleep 0.3; echo late) & echo early')" $'early\nlate'
        fails 255 '' ssh -s server missing"#,
    );
}

#[test]
fn git_rsync_scp_and_sftp_run_over_it() {
    Rig::both_ways(
        r"export GIT_SSH_COMMAND=ssh GIT_{AUTHOR,COMMITTER}_{NAME,EMAIL}=tester
        mkdir -p 'tree/a b'; head -c 300000 /dev/urandom >'tree/a b/data'; echo é >tree/small; chmod 640 tree/small
        ssh server git init -q --bare -b main project.git
        git clone -q server:project.git first; cp -r tree first
        (cd first; git add .; git commit -qm tree; git push -q origin HEAD:main)
        git clone -q ssh://server:22/run/home/tester/project.git second; diff -r tree second/tree

        rsync -a -e ssh tree/ server:synced; rsync -a -e ssh server:synced/ back; diff -r tree back
        for protocol in -s -O; do
            $NEW/scp $protocol -q -S /run/bin/ssh -rp tree server:copy$protocol
            $NEW/scp $protocol -q -S /run/bin/ssh -rp server:copy$protocol .; diff -r tree copy$protocol
            same $(stat -c %a-%Y copy$protocol/small) $(stat -c %a-%Y tree/small)
        done
        printf 'put -R tree up\nget -R up down\n' | $NEW/sftp -S /run/bin/ssh -P 22 -b - server; diff -r tree down",
    );
}

#[test]
fn a_full_screen_program_follows_its_terminal_which_is_always_restored() {
    Rig::both_ways(
        r#"tmux -f /dev/null new -d -x 90 -y 30 "env PATH=$PATH PS1='local> ' bash --norc"
        type() { tmux send-keys "$@"; }
        type 'stty intr ^X; stty -g >before; ssh server; stty -g >after; echo back$?' Enter; screen 'tester@'
        type 'stty -a | grep -o "intr = ^X"; stty size' Enter; screen '^intr = ^X'; screen '^30 90'
        type 'sleep 100; echo woken$?' Enter; until_true 'pgrep -x sleep -u tester --ns $$ --nslist net'; type C-x
        type 'seq 500 >lines; less lines' Enter; screen '^29$'
        tmux resize-window -x 100 -y 45; screen '^44$'
        type G; screen '^500$'; type q
        type 'stty size' Enter; screen '^45 100'; type 'exit 3' Enter
        screen back0; cmp before after

        type 'rm after; clear; echo second; ssh server; echo escaped$?; stty -g >after' Enter; screen '^second'; screen 'tester@'
        type Enter '~.'; screen escaped255; until_true 'cmp before after'
        type 'rm after; clear; echo third; sh -c "echo \$\$ >pid; exec ssh server"; echo killed$?; stty -g >after' Enter; screen '^third'; screen 'tester@'
        kill $(cat pid); screen killed255; until_true 'cmp before after'"#,
    );
}

#[test]
fn each_kind_of_forwarding_carries_both_directions_to_their_ends() {
    Rig::both_ways_with(|rig| {
        Rig::shout(20);
        rig.sh(
            r#"ssh -N -o ExitOnForwardFailure=yes -L 1001:127.0.0.1:7 -L 1002:/run/shout -L /run/local:localhost:7 -D 1003 \
                -L 1004:127.0.0.1:9 -R 2001:127.0.0.1:7 -R /run/home/tester/remote:/run/shout -R 2003 -R 0:127.0.0.1:7 server 2>said &
            port 2003; until_true 'grep -q Allocated said'
            ask() { printf hello | nc -N "$@"; }
            same "$(ask 127.0.0.1 1001) $(ask ::1 1001) $(ask 127.0.0.1 1002) $(ask -U /run/local)" 'HELLO HELLO HELLO4242 HELLO'
            same "$(ask 127.0.0.1 1004 || true)" ''
            same "$(ask 127.0.0.1 2001) $(ask -U /run/home/tester/remote)" 'HELLO HELLO0'
            same $(ask 127.0.0.1 $(sed -n 's/Allocated port \([0-9]*\).*/\1/p' said)) HELLO
            for proxy in 1003 2003; do
                same "$(ask -X 4 -x 127.0.0.1:$proxy 127.0.0.1 7) $(ask -X 5 -x 127.0.0.1:$proxy localhost 7)" 'HELLO HELLO'
            done
            same "$(ss -Hltn '( sport = :1001 or sport = :2001 )' | awk '{print $4}' | sort | xargs)" '127.0.0.1:1001 127.0.0.1:2001 [::1]:1001 [::1]:2001'
            fails 255 'forwarding failed' ssh -N -o ExitOnForwardFailure=yes -R 80:127.0.0.1:7 server
            same $(printf hello | ssh -W 127.0.0.1:7 server) HELLO
            same $(ssh -J server,other@server server id -un) tester
            same $(ssh -o 'ProxyCommand ssh -W %h:%p server' -l other server id -un) other
            kill %1; until_true '! ss -Hltn sport = :2001 | grep -q .'"#,
        );
    });
}

#[test]
fn a_forwarded_agent_logs_in_further_but_keeps_its_limits() {
    Rig::both_ways(
        r#"ssh-agent -D -a /run/agent & export SSH_AUTH_SOCK=/run/agent; until_true 'ssh-add -q ed25519'
        install -m 644 known_hosts /run/known_hosts
        further='/usr/bin/ssh -o BatchMode=yes -o UserKnownHostsFile=/run/known_hosts other@127.0.0.1 id -un'
        same $(ssh -A server $further) other
        fails 255 'Permission denied' ssh server $further
        socket=$(ssh -A server 'echo $SSH_AUTH_SOCK'); until_true "[ ! -e $socket ]"

        ssh-add -qD; ssh-add -q -H known_hosts -h 127.0.0.1 ed25519; rm ed25519
        same $(ssh server id -un) tester
        fails 255 'Permission denied' ssh -A server $further"#,
    );
}
