//! `internal-sftp`, under OpenSSH's client and Paramiko.

use crate::programs::Rig;

#[test]
fn each_command_of_the_stock_client_does_what_it_does_with_openssh() {
    let outcome = |server: &str| {
        let mut seen = String::new();
        Rig::with(|rig| {
            let _server = rig.start(server, "");
            seen = rig.sh(
                r"seq 100000 >data; head -c 1000 data >part; touch -d 2020-02-02 data part
                mkdir /run/home/tester/many; (cd /run/home/tester/many; seq -f %0250g 450 | xargs touch)
                $NEW/sftp -S /run/bin/ssh -b - server >said 2>&1 <<'END'
                    mkdir d
                    -mkdir d
                    cd d
                    pwd
                    put -pf data
                    put part resumed
                    reput data resumed
                    rename data moved
                    -rename -l moved resumed
                    ln moved hard
                    ln -s moved soft
                    cp moved copied
                    chmod 4750 copied
                    chgrp 4444 hard
                    -chown 0 hard
                    -chmod -h 600 soft
                    -get /etc/shadow
                    -get missing
                    -rmdir ../d
                    ls -l
                    ls -l s*
                    ls -1 ../many
                    get soft back
                    rm hard
END
                sed 's/[A-Z][a-z][a-z] [ 0-9][0-9] [0-9:]\{5\}/now/' said
                cmp data back; cmp data /run/home/tester/d/resumed; cmp data /run/home/tester/d/copied
                echo df | $NEW/sftp -S /run/bin/ssh -b - server | awk 'NR == 3 { print $1 }'
                $NEW/scp -S /run/bin/ssh 'server:~tester/d/moved' tilde; cmp data tilde
                cd /run/home/tester/d; stat -c '%n %A %h %U %G %s' *",
            );
        });
        let mut lines: Vec<_> = seen
            .lines()
            .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
            .collect();
        lines.sort();
        lines
    };
    let theirs = outcome("$NEW/sshd");
    assert!(theirs.len() > 480);
    assert_eq!(outcome("melange-sshd"), theirs);
}

#[test]
fn a_confined_user_has_only_files_within_the_flags() {
    Rig::with(|rig| {
        let _server = rig.daemon(
            "Match User tester\nChrootDirectory /run/jail/%u\nForceCommand internal-sftp -d /up -u 007\nAllowTcpForwarding no
            Match User other\nForceCommand internal-sftp -R",
        );
        rig.sh(
            r#"install -dm 755 /run/jail/tester; install -do tester /run/jail/tester/up; chmod 755 /run; echo text >data; chmod 666 data
            sftp() { echo "$2" | $NEW/sftp -S /run/bin/ssh -b - $1@server; }
            sftp tester 'put data'; same $(stat -c %a:%U /run/jail/tester/up/data) 660:tester
            same "$(sftp tester 'ls -1 /..' | tail -n +2)" /../up
            fails 1 'sftp connections only' ssh server id
            fails 255 'prohibited' ssh -W /run/anything server
            sftp other 'get /etc/passwd copy'
            for change in 'put data' 'mkdir d' 'rm .ssh/authorized_keys' 'chmod 777 .ssh' 'rename .ssh moved' 'ln -s a b'; do
                fails 1 'Permission denied' sftp other "$change"
            done
            mv /run/jail /run/real; install -do tester /run/jail; ln -s /run/real/tester /run/jail; fails 255 '' sftp tester pwd
            chown root /run/jail; sftp tester pwd; chmod 775 /run/jail; fails 255 '' sftp tester pwd; grep -q 'ChrootDirectory: bad ownership or modes for /run/jail' log"#,
        );
    });
}

#[test]
fn paramiko_appends_truncates_and_meets_the_limit_of_handles() {
    Rig::with(|rig| {
        let _server = rig.daemon("");
        rig.sh(r#"/usr/bin/python3 - <<'END'
import paramiko
transport = paramiko.Transport(("127.0.0.1", 22))
transport.connect(username="tester", pkey=paramiko.Ed25519Key.from_private_key_file("ed25519"))
files = transport.open_sftp_client()
for mode, text in ("w", "one"), ("a", "two"):
    with files.open("f", mode) as file:
        file.write(text)
files.truncate("f", 5)
files.symlink("f", "link")
assert (files.open("link").read(), files.readlink("link")) == (b"onetw", "f")
assert files.normalize("new") == "/run/home/tester/new"
held = []
try:
    while len(held) < 2000:
        held.append(files.open("f"))
except OSError as error:
    assert "Too many open files" in str(error)
assert 990 < len(held) <= 1000
END"#);
    });
}
