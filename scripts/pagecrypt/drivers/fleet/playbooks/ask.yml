# Runs a shell script and brings its output home. `raw` starts no Python, which would disturb a trial.
- name: Ask a host
  hosts: all
  become: "{{ ansible_user | default('') != 'root' }}"
  gather_facts: false
  tasks:
    - name: Run the script
      ansible.builtin.raw: sh -c {{ script | quote }}
      register: result

    - name: Keep its output
      delegate_to: localhost
      become: false
      vars:
        ansible_become: false
        ansible_connection: local
        ansible_python_interpreter: "{{ ansible_playbook_python }}"
      ansible.builtin.copy:
        content: "{{ result.stdout }}"
        dest: "{{ answer_file }}"
        mode: "0600"
