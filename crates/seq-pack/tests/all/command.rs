//! The `seq-pack` command as a real process: what it reads, and its flags.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Output, Stdio};

use serde_json::{Value, json};

pub(crate) fn command(folder: &Path, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_seq-pack"));
    command
        .current_dir(folder)
        .args(arguments.split_whitespace());
    command
}

fn piped(input: impl AsRef<[u8]>, flags: &str) -> Output {
    let mut command = command(&std::env::temp_dir(), &format!("- {flags}"));
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    // It may stop reading at an error.
    let _ = child.stdin.take().unwrap().write_all(input.as_ref());
    child.wait_with_output().unwrap()
}

pub(crate) fn text(bytes: &[u8]) -> &str {
    str::from_utf8(bytes).unwrap()
}

fn npy(dtype: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': '{dtype}', 'fortran_order': False, 'shape': ({shape}), }}\n");
    [
        b"\x93NUMPY\x01\x00",
        &(header.len() as u16).to_le_bytes()[..],
        header.as_bytes(),
        data,
    ]
    .concat()
}

/// Checks that the input reads as the lengths 12, 0, 12, 12 and 1200.
#[track_caller]
fn assert_reads(input: impl AsRef<[u8]>, flags: &str) {
    let output = piped(
        &input,
        &format!("--capacity 1212 --output - --json {flags}"),
    );
    let what = format!(
        "{:?}: {}",
        String::from_utf8_lossy(input.as_ref()),
        text(&output.stderr)
    );
    assert_eq!(text(&output.stdout), "[4,0,1]\n[2,3]\n", "{what}");
    assert!(text(&output.stderr).contains("\"tokens\":1236,"), "{what}");
}

#[track_caller]
fn assert_refuses(input: impl AsRef<[u8]>, flags: &str, expected: &str) {
    let output = piped(input, &format!("--capacity 2000 {flags}"));
    assert!(
        output.status.code() == Some(1)
            && output.stdout.is_empty()
            && text(&output.stderr).contains(expected),
        "{output:?}"
    );
}

#[test]
fn every_format_however_it_was_saved() {
    let long_list = format!("{:?}", [7; 1200]);
    let tokens = |key: &str| {
        [12, 0, 12, 12, 1200]
            .map(|len| {
                format!(
                    "{{\"id\":1,\"{key}\":{}}}\n",
                    if len == 1200 {
                        long_list.clone()
                    } else {
                        format!("{:?}", vec![7; len])
                    }
                )
            })
            .concat()
    };
    let texts = [
        "12\n0\n12\n12\n1200",
        "# lengths of the sequences\n\n12.0\n0\n 1.2e+01 \n\n\"12\"\n1.2E3\n\n",
        "Sequence lengths\nLENGTH\n12\n0\n12,0\n+12\n1\u{a0}200\n",
        "Max length,512\n2024-05-01,\nid,length,1st\n1,12,\n2,0,\n3,12,\n4,12,\n5,1200,\n",
        "text,length\nhello,12\n42,0\nNone,12\nsum,12\nbye,1200\n",
        "length,n\n12,1\n0,1\n12,2\n1200,1\n",
        "id,text,length\n1,\"a, \"\"b\"\"\nc\",12\n2,,0\n,,\n3,length,12\n4,x,12\n5,\"\",\"1,200.0\"\n",
        "sep=;\nExport of 2024;;\n;;\n;Seq_Len;note\n0;12,00;a,b\n1;0;\n2;12;\n3;12;\n4;1200;\n",
        "text\tnum_tokens\na b\t12\n\t0\nc\t12\ntext\tnum_tokens\nd\t12\ne\t1200\n",
        ",0\n0,12\n1,0\n2,12\n3,12\n4,1200\n",
        "length,count\n12,1\n0,1\n9999,0\n12,2\n1200,1\n",
        "count length\n 1  12\n 1   0\n 2  12\n 1 1200\n",
        "# length count\n1.2e+01 1\n0 1\n12 2\n1200 1\n",
        "# length id\n12 0 \n0 1 \n12 2 \n12 3 \n1200 4 \n",
        "# length count\n12 1\n0 1\n# length count\n12 2\n1200 1\n# end of file\n",
        "# 1000 samples\nlength count\n12 1\n0 1\n12 2\n1200 1\n",
        "# length\n1 12\n2 0\n3 12\n4 12\n5 1200\n",
        "[12, 0, 12.0, \"12\",\n1.2e3]",
        "[{\"length\": 12}, {\"length\": 0}, {\"Length\": 12}, {\"len\": 12}, {\"length\": 1200}]",
        "{\"length\":12,\"count\":1}\n{\"length\":0,\"count\":1}\n\n{\"length\":12,\"count\":2}\n{\"length\":1200,\"count\":1}",
        &tokens("input_ids"),
    ];
    for clean in texts {
        for text in [
            clean.into(),
            format!("\u{feff}{}", clean.replace('\n', "\r\n")),
            clean.replace('\n', "\r"),
        ] {
            assert_reads(&text, "");
            assert_reads(
                Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes)),
                "",
            );
            assert_reads(
                Vec::from_iter(text.encode_utf16().flat_map(u16::to_be_bytes)),
                "",
            );
        }
    }
    assert_reads(tokens("labels"), "--field labels");
    let lens = [12i16, 0, 12, 12, 1200];
    assert_reads(
        npy(">i2", "5,", lens.map(i16::to_be_bytes).as_flattened()),
        "",
    );
    assert_reads(
        npy(
            "<u8",
            "5, 1",
            lens.map(|len| (len as u64).to_le_bytes()).as_flattened(),
        ),
        "",
    );
    assert_reads(
        npy(
            "<f4",
            "5,",
            lens.map(|len| f32::from(len).to_le_bytes()).as_flattened(),
        ),
        "",
    );
}

#[test]
fn an_ambiguous_file_names_the_flag_that_settles_it() {
    let cases = [
        (
            "12\n0\n12\n12\n1,200\n",
            "line 5: the length \"1,200\" could have a decimal mark",
            "--decimal .",
        ),
        ("length\n12\n0\n12\n12\n1.200\n", "line 6", "--decimal ,"),
        ("12.000\n0\n12\n12\n1200\n", "line 1", "--decimal ."),
        (
            "length,char_len\n12,1\n0,1\n12,1\n12,1\n1200,1\n",
            "[\"length\", \"char_len\"] could be the length",
            "--column length",
        ),
        (
            "a,b\n1,12\n1,0\n1,12\n1,12\n1,1200\n",
            "none of the columns",
            "--column B",
        ),
        (
            "12,1\n0,1\n12,2\n1200,1\n",
            "2 columns and no header",
            "--count-column 2",
        ),
        (
            "text,length,count\na,12,9\nb,0,9\nc,12,9\nd,12,9\ne,1200,9\n",
            "could make this a histogram",
            "--no-counts",
        ),
    ];
    for (input, cause, flags) in cases {
        assert_refuses(input, "", cause);
        assert_refuses(input, "", flags.split(' ').next().unwrap());
        assert_reads(input, flags);
    }
    assert_refuses(
        "{\"length\":2,\"input_ids\":[1]}",
        "",
        "choose one with --field",
    );
}

#[test]
fn a_bad_length_or_a_truncated_file_names_its_line() {
    let cases = [
        ("5\r\n\r\n-3\r\n", "line 3: the length \"-3\" is negative"),
        ("2.5\n", "line 1: the length \"2.5\" is not a whole number"),
        ("12a\n5\n", "line 1: the length \"12a\" is not a number"),
        ("NaN\n5\n", "line 1"),
        ("5\nlength\n6\n", "line 2"),
        ("1e99\n", "is too large"),
        (
            "5\n2001\n",
            "line 2: the length 2001 is over the capacity of 2000; pass --oversize",
        ),
        (
            "text,length\n\"a\nb\",5\nc,\n",
            "line 4: the length is missing",
        ),
        ("length,text\n5,a\n6,\"b\nc", "line 3: a quoted cell"),
        ("length,text\n5,a\n6", "line 3: it has 1 cells, not 2"),
        ("id,length\n1,5\n2,1,200\n", "line 3: it has 3 cells"),
        ("id,length\n1,5\nTotal,5\n", "line 3: it is a row of totals"),
        (
            "text,length\ntotal,2\nb\0,5\nTotal,7\n",
            "line 4: it is a row of totals",
        ),
        ("length\n5\n\"\"\n7\n", "line 3: the length is missing"),
        (
            "text\tlength\n\"Hi\t5\nb\t6\n\"Bye\t7\n",
            "line 2: a stray quote",
        ),
        ("size\n#VALUE!\n5\n", "line 2"),
        ("<NA>\n5\n", "line 1"),
        (
            "length\n0 512\n1 700\n",
            "line 2: the length \"0 512\" could be two columns",
        ),
        (
            "id,length\n0,5\n1,7\n,12\n",
            "line 4: it is a row of totals",
        ),
        (
            "id,length\n0,5\n1,7\nMean:,6\n",
            "line 4: it is a row of totals",
        ),
        ("text_length,input_ids\n500,\"[1, 2]\"\n", "with --column"),
        ("prompt_len,n_tok\n5,20\n", "with --column"),
        ("id,label\n1,0\n", "with --column"),
        ("Row Labels,Count of length\n5,200\n", "with --column"),
        ("[1, NaN]", "line 1: expected value at column 5"),
        (
            "length,count\n5,-1\n",
            "line 2: the count \"-1\" is negative",
        ),
        ("[1,\n2.5\n]", "line 2: the length \"2.5\""),
        ("[1,\nnull]", "line 2: the length is missing"),
        ("[1,\n2", "line 2: the file is truncated"),
        ("[1]\n[2]", "line 2"),
        (
            "{\"length\":1}\n{\"text\":\"a\"}\n",
            "line 2: the length is missing",
        ),
        (
            "{\"length\":1}\n{\"input_ids\":[1,",
            "line 2: the file is truncated",
        ),
        ("{\"input_ids\":[[1,2]]}", "a flat list"),
        ("{\"lengths\":[1,2]}", "is a list"),
        (" \n", "it is empty"),
        ("no numbers here\n", "line 1"),
    ];
    cases
        .into_iter()
        .for_each(|(input, expected)| assert_refuses(input, "", expected));
    assert_refuses(
        npy("|i1", "2,", &[1, 255]),
        "",
        "entry 1: the length \"-1\" is negative",
    );
    assert_refuses(
        npy("<u2", "1000000000000,", &[1, 0, 1]),
        "",
        "truncated at entry 1",
    );
    assert_refuses(npy("|u1", "2, 2", &[1; 4]), "", "the shape (2,2)");
    assert_refuses(
        "id,size\na,\nb,5\n",
        "--column 2",
        "line 2: the length is missing",
    );
    assert_refuses("{\"sizes\":[5,7]}", "--field sizes", "one object");
    assert_refuses([0x1f, 0x8b, 8], "", "zcat");
    for flags in [
        "",
        "--capacity 0",
        "--capacity 2147483648",
        "--capacity 4 --align 8",
        "--capacity 4 --strategy best",
        "--capacity 4 --shuffle 1",
    ] {
        assert_eq!(piped("1", flags).status.code(), Some(2), "{flags}");
    }
}

#[test]
fn the_options_reach_the_packer() {
    let plan = |flags: &str| {
        String::from_utf8(piped("25\n4\n4\n", &format!("--capacity 10 --output - {flags}")).stdout)
            .unwrap()
    };
    let piece = |start, len| format!(r#"{{"row":0,"start":{start},"length":{len}}}"#);
    assert_eq!(
        plan("--oversize cut"),
        format!(
            "[{}]\n[{}]\n[{},1]\n[2]\n",
            piece(0, 10),
            piece(10, 10),
            piece(20, 5)
        )
    );
    assert_eq!(
        plan("--oversize truncate"),
        format!("[{}]\n[1,2]\n", piece(0, 10))
    );
    assert_eq!(
        [
            plan("--oversize drop --max-sequences 1"),
            plan("--oversize drop --align 3")
        ],
        ["[1]\n[2]\n"; 2]
    );
    assert!((0..9).any(|seed| plan(&format!("--oversize cut --shuffle {seed}")) != plan("--oversize cut")));

    let shares: String = (1..=8).map(|len| format!("{len},5,12.5%\n")).collect();
    assert!(
        text(
            &piped(
                format!("length,count,share\n{shares}"),
                "--capacity 9 --json"
            )
            .stdout
        )
        .contains("\"sequences\":40,")
    );

    let billions = "length,count\n4,6000000000\n3,12000000000\n";
    let report: Value =
        serde_json::from_slice(&piped(billions, "--capacity 10 --strategy tight --json").stdout)
            .unwrap();
    assert_eq!(
        json!(["sequences", "tokens", "packs", "lower_bound"].map(|name| &report[name])),
        json!([18e9 as u64, 60e9 as u64, 6e9 as u64, 6e9 as u64])
    );
    assert_refuses(billions, "--output -", "leave out --output");
    let report = piped("7\n2\n5\n3\n3\n", "--capacity 10").stdout;
    assert!(
        [
            "packs        2 of 10 tokens",
            "100.000%",
            "this is optimal",
            "60.0% fewer rows",
            "3-4  ####"
        ]
        .iter()
        .all(|part| text(&report).contains(part))
    );
}
